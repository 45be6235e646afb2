/* A region is some qubits and the ops on them that a readout depends on. Regions that are found together are
 * independent: their states are the factors of a product. */
#ifndef KJ_PASSES_REDUCE_LIGHT_CONES_H
#define KJ_PASSES_REDUCE_LIGHT_CONES_H

#include "ir/ir.h"
#include "passes/settings.h"
#include "support/lists.h"

/* Its qubits and then its ops, each ascending, are in `words`. */
typedef struct kj_region {
    size_t first_word;
    uint32_t width, op_count;
} kj_region;

/* A zeroed one is empty. */
typedef struct kj_regions {
    KJ_ARRAY(kj_region) list;
    KJ_ARRAY(uint32_t) words;
} kj_regions;

static inline const uint32_t *kj_region_qubits(const kj_regions *regions, const kj_region *region)
{
    return regions->words.items + region->first_word;
}

static inline const uint32_t *kj_region_ops(const kj_regions *regions, const kj_region *region)
{
    return kj_region_qubits(regions, region) + region->width;
}

void kj_regions_release(kj_regions *regions);

/* The work of one run, in updates of an amplitude. */
double kj_region_cost(uint32_t width, double ops);

/* Finds regions in the result of kj_propagate_states, which it borrows. */
typedef struct kj_finder kj_finder;
/* NULL if memory ran out. */
kj_finder *kj_finder_create(const kj_ir *ir, const kj_settings *settings);
void kj_finder_free(kj_finder *finder);

/* Appends the independent pieces of the whole circuit, joined where one of `strings`, unless that is NULL,
 * would span them. False if memory ran out. */
bool kj_find_pieces(kj_finder *finder, const kj_lists *strings, kj_regions *regions);

/* When a cone is not worth finishing. The search takes its own work out of the budget. */
typedef struct kj_cone_limits {
    uint32_t width;
    double budget;
    bool exceeded;
} kj_cone_limits;

/* Appends the independent pieces of the backward light cone of a product of Paulis, or of every projector on
 * the qubits of some controls; or nothing, if one exceeds the limits. False if memory ran out. */
bool kj_find_cone(kj_finder *finder, const kj_operand *operands, uint32_t count, kj_cone_limits *limits,
                  kj_regions *regions);
/* Which of the regions holds a qubit of those last appended. */
uint32_t kj_finder_region(const kj_finder *finder, uint32_t qubit);

#endif
