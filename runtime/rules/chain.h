/* Evaluates the chain rule at the rows of a batch. */
#ifndef KJ_RUNTIME_RULES_CHAIN_H
#define KJ_RUNTIME_RULES_CHAIN_H

#include "runtime/recipe/run.h"
#include "support/links.h"

/* A kj_chain within a recipe. It is the data of the rule `chain_rule`. */
typedef struct kj_stored_chain {
    uint32_t columns, elements;
    kj_span nodes, links, sites;
} kj_stored_chain;

kj_chain kj_load_chain(const kj_stored_chain *stored, const kj_run *run);

/* The chain's derivatives at one row, and room to sweep through them. */
typedef struct kj_point {
    const kj_chain *chain;
    double *elements, *values, *slopes, *tangents, *gradients, *changes;
} kj_point;

/* `memory` holds kj_point_length doubles. */
size_t kj_point_length(const kj_chain *chain);
kj_point kj_point_make(const kj_chain *chain, double *memory);
/* Whether every row of the batch is the same point. */
bool kj_chain_is_uniform(const kj_chain *chain, const kj_batch *batch);
/* Moves the point to a row, or says why the angles have no derivatives there, up to `order` (1 or 2). */
kj_status kj_point_move(const kj_point *point, const kj_batch *batch, uint64_t row, unsigned order,
                        kj_error **error);

/* From a tangent of the columns to that of the sites. */
void kj_point_forward(const kj_point *point, const double *columns, double *sites);
/* From a gradient by the sites to that by the columns. The result lasts until the point is next used. */
const double *kj_point_reverse(const kj_point *point, const double *sites);
/* How that gradient changes along the tangent last given to kj_point_forward, if `sites` changes by
 * `changes`. The curvature of the links is included. */
const double *kj_point_curve(const kj_point *point, const double *sites, const double *changes);

#endif
