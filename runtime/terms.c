#include "runtime/terms.h"

#include <string.h>

kj_status kj_terms_add(kj_terms *terms, const kj_observable *observable, uint32_t qubits, kj_error **error)
{
    size_t count = observable->factors.count;
    kj_operand *factors = kj_duplicate(observable->factors.items, count * sizeof *factors);
    kj_status status = factors ? KJ_OK : kj_out_of_memory(error);
    for (size_t i = 0; status == KJ_OK && i < count; i++)
        if (kj_qubit_of(factors[i]) >= qubits)
            status = kj_fail(error, KJ_INVALID, "observable %u names qubit %u, but the circuit has %u",
                             terms->observables, kj_qubit_of(factors[i]), qubits);
    for (size_t i = 0; status == KJ_OK && i < observable->terms.count; i++) {
        kj_term term = observable->terms.items[i];
        kj_weight weight = {terms->observables, KJ_IDENTITY, term.coefficient};
        if (term.factor_count) {
            kj_sort_operands(factors + term.first_factor, term.factor_count);
            weight.string = kj_table_add(&terms->strings, factors + term.first_factor,
                                         term.factor_count * sizeof *factors);
        }
        if ((term.factor_count && weight.string == KJ_NOT_FOUND) || !KJ_PUSH(terms->weights, weight))
            status = kj_out_of_memory(error);
    }
    kj_free(factors);
    terms->observables++;
    return status;
}

void kj_terms_release(kj_terms *terms)
{
    kj_table_release(&terms->strings);
    kj_free(terms->weights.items);
    *terms = (kj_terms){0};
}

const kj_operand *kj_terms_string(const kj_terms *terms, uint32_t string, uint32_t *operand_count)
{
    size_t bytes;
    const kj_operand *operands = kj_table_key(&terms->strings, string, &bytes);
    *operand_count = (uint32_t)(bytes / sizeof *operands);
    return operands;
}

bool kj_terms_append_ops(const kj_terms *terms, kj_ir *ir)
{
    for (uint32_t string = 0; string < kj_string_count(terms); string++) {
        uint32_t count, output = ir->outputs++;
        const kj_operand *operands = kj_terms_string(terms, string, &count);
        if (!kj_ir_append(ir, KJ_OP_EXPECT, 0, operands, count, &output))
            return false;
    }
    return true;
}

/* A string has two outcomes, 1 and either -1 or 0, so their count is binomial. */
void kj_terms_add_noise(const kj_terms *terms, kj_stream stream, uint64_t shots, double *strings)
{
    for (uint32_t i = 0, count; i < kj_string_count(terms); i++) {
        double low = kj_is_control(*kj_terms_string(terms, i, &count)) ? 0 : -1;
        uint64_t ones =
            kj_random_binomial(kj_stream_branch(stream, i), shots, (strings[i] - low) / (1 - low));
        strings[i] = low + (1 - low) * (double)ones / (double)shots;
    }
}

void kj_terms_combine(const kj_terms *terms, uint64_t rows, const double *strings, double *values)
{
    kj_weights weights = kj_terms_weights(terms);
    kj_weights_combine(&weights, rows, strings, 1, values);
}
