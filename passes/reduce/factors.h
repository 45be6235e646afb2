/* Writes a readout as products of factors, each of which is a readout of one region. */
#ifndef KJ_PASSES_REDUCE_FACTORS_H
#define KJ_PASSES_REDUCE_FACTORS_H

#include "passes/reduce/light_cones.h"
#include "support/table.h"

/* A zeroed one is empty. */
typedef struct kj_factoring {
    kj_regions regions;
    KJ_ARRAY(bool) cones; /* for each region, whether it is a cone, and so may be relabelled */
    kj_table factors;     /* each is a region's number, and then operands on its qubits */
    kj_lists products;    /* for each string, its factors */
} kj_factoring;

void kj_factoring_release(kj_factoring *factoring);
/* The operands of one of `factors`. The word before them is its region. */
const kj_operand *kj_factor_operands(const kj_table *factors, uint32_t number, size_t *count);

typedef struct kj_factor_options {
    bool cones;   /* whether to look for them */
    bool weighs;  /* whether they must be cheaper than their piece, if that fits in memory */
    uint32_t fit; /* the widest region that does */
} kj_factor_options;

/* `pieces` is the whole circuit's, and must be what the finder last found. A string has any operands that
 * kj_find_cone takes; a factor has them in the same order. False if memory ran out. */
bool kj_factor_strings(kj_finder *finder, const kj_regions *pieces, const kj_lists *strings,
                       kj_factor_options options, kj_factoring *factoring);

#endif
