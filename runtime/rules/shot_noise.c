#include "runtime/rules/shot_noise.h"

/* A string has two outcomes, 1 and either -1 or 0, so their count is binomial, and no shot need be drawn. */
double kj_measure_string(bool projector, double expectation, uint64_t shots, kj_stream stream)
{
    uint64_t ones = kj_random_binomial(stream, shots, projector ? expectation : (1 + expectation) / 2);
    return projector ? (double)ones : (double)ones - (double)(shots - ones);
}

static kj_status add_noise(const kj_recipe_node *node, const kj_run *run, double *scratch, kj_error **error)
{
    (void)scratch;
    const bool *projectors = kj_items_of(run->recipe, *(const kj_span *)kj_data_of(run->recipe, node));
    KJ_TRY(kj_run_node(kj_child_of(run->recipe, node, 0), run, error));
    for (uint64_t row = 0; row < run->batch.rows; row++) {
        if (kj_watch_poll(run->team.watch, 1))
            return kj_explain(KJ_CANCELLED, error);
        double *values = kj_result_row(run->results[KJ_VALUES], row);
        for (uint32_t i = 0; i < node->values; i++) {
            kj_stream stream = kj_stream_branch(kj_run_stream(run, row), i);
            values[i] = kj_measure_string(projectors[i], values[i], run->shots, stream) / (double)run->shots;
        }
    }
    return KJ_OK;
}

const kj_rule kj_shot_noise_rule = {"shot_noise", NULL, add_noise};
