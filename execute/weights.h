/* Observables as weighted sums of strings, whose values are a run's outputs. */
#ifndef KJ_EXECUTE_WEIGHTS_H
#define KJ_EXECUTE_WEIGHTS_H

#include <stddef.h>
#include <stdint.h>

#define KJ_IDENTITY UINT32_MAX

typedef struct kj_weight {
    uint32_t observable, string; /* the string may be KJ_IDENTITY */
    double coefficient;
} kj_weight;

typedef struct kj_weights {
    const kj_weight *items;
    size_t count;
    uint32_t observables, strings;
} kj_weights;

/* From the strings to the observables. `identity` is 1 for values, and 0 for their derivatives. */
void kj_weights_combine(const kj_weights *weights, const double *strings, double identity, double *values);
/* The transpose: from a cotangent of the observables to the weight of each string. Returns the identity's. */
double kj_weights_spread(const kj_weights *weights, const double *cotangent, double *strings);

#endif
