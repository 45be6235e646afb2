/* Evaluates the chain rule at the rows of a batch. */
#ifndef KJ_EXECUTE_CHAIN_H
#define KJ_EXECUTE_CHAIN_H

#include "execute/batch.h"
#include "support/links.h"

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
/* False if an angle is not finite, or a derivative up to `order` (1 or 2). `fault` is then the link that
 * has none, or NULL for an angle. */
bool kj_point_move(const kj_point *point, const kj_batch *batch, uint64_t row, unsigned order,
                   const kj_link **fault);

/* From a tangent of the columns to that of the sites. */
void kj_point_forward(const kj_point *point, const double *columns, double *sites);
/* From a gradient by the sites to that by the columns. The result lasts until the point is next used. */
const double *kj_point_reverse(const kj_point *point, const double *sites);
/* How that gradient changes along the tangent last given to kj_point_forward, if `sites` changes by
 * `changes`. The curvature of the links is included. */
const double *kj_point_curve(const kj_point *point, const double *sites, const double *changes);

#endif
