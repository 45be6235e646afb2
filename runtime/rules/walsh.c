/* The rule `walsh`: a distribution, from the mean of each product of Zs on its qubits. The child's value i is
 * for the qubits that i + 1 spells. For one qubit, the probabilities are (1 + z) / 2 and (1 - z) / 2. */
#include <math.h>

#include "runtime/recipe/run.h"

static kj_status transform(const kj_recipe_node *node, const kj_run *run, double *scratch, kj_error **error)
{
    (void)scratch;
    const kj_recipe_node *child = kj_child_of(run->recipe, node, 0);
    size_t size = (size_t)child->values + 1;
    kj_run inner = *run;
    inner.results[KJ_VALUES].values++;
    KJ_TRY(kj_run_node(child, &inner, error));
    for (uint64_t row = 0; row < run->batch.rows; row++) {
        double *values = kj_result_row(run->results[KJ_VALUES], row);
        *values = 1;
        for (size_t bit = 1; bit < size; bit *= 2) {
            for (size_t i = 0; i < size; i = ((i | bit) + 1) & ~bit) {
                double low = values[i], high = values[i | bit];
                values[i] = (low + high) / 2;
                values[i | bit] = (low - high) / 2;
            }
        }
        for (size_t i = 0; i < size; i++)
            values[i] = fmax(values[i], 0);
    }
    return KJ_OK;
}

const kj_rule kj_walsh_rule = {"walsh", NULL, transform};
