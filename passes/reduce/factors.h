/* Writes a readout as products of factors, each of which is a readout of one region. */
#ifndef KJ_PASSES_REDUCE_FACTORS_H
#define KJ_PASSES_REDUCE_FACTORS_H

#include "passes/reduce/light_cones.h"
#include "support/table.h"

/* Lists, end to end. A zeroed one is empty. */
typedef struct kj_lists {
    KJ_ARRAY(uint32_t) items;
    KJ_ARRAY(size_t) ends;
} kj_lists;

static inline const uint32_t *kj_list_at(const kj_lists *lists, size_t index, size_t *count)
{
    size_t start = index ? lists->ends.items[index - 1] : 0;
    *count = lists->ends.items[index] - start;
    return *count ? lists->items.items + start : NULL;
}

void kj_lists_release(kj_lists *lists);
/* Fills zeroed lists: list k gets each i, ascending, for which keys[i] is k. False if memory ran out. */
bool kj_lists_group(kj_lists *lists, const uint32_t *keys, size_t count, size_t groups);

/* A zeroed one is empty. */
typedef struct kj_factoring {
    kj_regions regions;
    KJ_ARRAY(bool) cones; /* for each region, whether it is a cone, and so may be relabelled */
    kj_table factors;     /* each is a region's number, and then operands on its qubits */
    kj_lists products;    /* for each string, its factors */
} kj_factoring;

void kj_factoring_release(kj_factoring *factoring);

typedef struct kj_factor_options {
    bool cones;   /* whether to look for them */
    bool weighs;  /* whether they must be cheaper than their piece, if that fits in memory */
    uint32_t fit; /* the widest region that does */
} kj_factor_options;

/* `pieces` is the whole circuit's, and must be what the finder last found. A string has any operands that
 * kj_find_cone takes; a factor has them in the same order. False if memory ran out. */
bool kj_factor_strings(kj_finder *finder, const kj_regions *pieces, const kj_table *strings,
                       kj_factor_options options, kj_factoring *factoring);

#endif
