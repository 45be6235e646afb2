/* A program's observables, as weighted sums of its distinct strings. Only the strings are structure. A string
 * is a product of Paulis, or else of projectors, which are written as controls. */
#ifndef KJ_RUNTIME_TERMS_H
#define KJ_RUNTIME_TERMS_H

#include "execute/measure/random.h"
#include "execute/weights.h"
#include "ir/observable.h"
#include "support/table.h"

/* A zeroed one is empty. */
typedef struct kj_terms {
    uint32_t observables;
    kj_table strings; /* each is its operands, in the order of their qubits */
    KJ_ARRAY(kj_weight) weights;
} kj_terms;

/* Adds the next observable. */
kj_status kj_terms_add(kj_terms *terms, const kj_observable *observable, uint32_t qubits, kj_error **error);
void kj_terms_release(kj_terms *terms);

static inline uint32_t kj_string_count(const kj_terms *terms)
{
    return (uint32_t)terms->strings.ends.count;
}

static inline kj_weights kj_terms_weights(const kj_terms *terms)
{
    return (kj_weights){terms->weights.items, terms->weights.count, terms->observables,
                        kj_string_count(terms)};
}

const kj_operand *kj_terms_string(const kj_terms *terms, uint32_t string, uint32_t *operand_count);
/* Appends an EXPECT op, with a new output, for each string. False if memory ran out. */
bool kj_terms_append_ops(const kj_terms *terms, kj_ir *ir);
/* Replaces the value of each string by the mean of `shots` measurements of it. */
void kj_terms_add_noise(const kj_terms *terms, kj_stream stream, uint64_t shots, double *strings);
/* From the value of each string to the value of each observable. */
void kj_terms_combine(const kj_terms *terms, uint64_t rows, const double *strings, double *values);

#endif
