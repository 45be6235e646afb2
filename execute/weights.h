/* Observables as weighted sums of strings, whose values are a run's outputs. */
#ifndef KJ_EXECUTE_WEIGHTS_H
#define KJ_EXECUTE_WEIGHTS_H

#include <stddef.h>
#include <stdint.h>

#define KJ_IDENTITY UINT32_MAX

/* An array for each row of a run, counted from the run's own first row. A stride of 0 shares one. */
typedef struct kj_rows {
    const double *values;
    int64_t stride;
} kj_rows;

static inline const double *kj_row(kj_rows rows, uint64_t row)
{
    return rows.stride ? rows.values + (int64_t)row * rows.stride : rows.values;
}

static inline kj_rows kj_rows_from(kj_rows rows, uint64_t first)
{
    return (kj_rows){kj_row(rows, first), rows.stride};
}

typedef struct kj_weight {
    uint32_t observable, string; /* the string may be KJ_IDENTITY */
    double coefficient;
} kj_weight;

typedef struct kj_weights {
    const kj_weight *items;
    size_t count;
    uint32_t observables, strings;
} kj_weights;

/* From each row's strings to its observables. `identity` is 1 for values, and 0 for their derivatives. */
void kj_weights_combine(const kj_weights *weights, uint64_t rows, const double *strings, double identity,
                        double *values);
/* The transpose: from each row's cotangent of the observables to the weights of its strings and its identity.
 */
void kj_weights_spread(const kj_weights *weights, uint64_t rows, kj_rows cotangents, double *strings,
                       double *identities);

#endif
