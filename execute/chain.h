/* The chain rule, between the parameter elements being differentiated (the columns) and the sites: the places
 * where a circuit depends on them.
 *
 * A slot is a quantity that varies with the columns: first the columns themselves, then one for each link. A
 * circuit whose angles are plain parameters has no links, and nothing is evaluated for it. */
#ifndef KJ_EXECUTE_CHAIN_H
#define KJ_EXECUTE_CHAIN_H

#include "execute/work.h"
#include "support/expression.h"

/* In place of a slot, for what does not vary; in place of a node, for a value that is not needed. */
#define KJ_FIXED UINT32_MAX

typedef struct kj_link {
    uint32_t kind;        /* a function */
    uint32_t operands[2]; /* slots before its own */
    uint32_t values[2];   /* the nodes that give the operands' values */
} kj_link;

/* Its value is `scale` times the slot's. */
typedef struct kj_site {
    uint32_t slot;
    float scale;
} kj_site;

typedef struct kj_chain {
    uint32_t columns, elements, node_count, link_count, site_count;
    kj_node *nodes;
    const double *numbers;
    kj_link *links;
    kj_site *sites;
} kj_chain;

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
