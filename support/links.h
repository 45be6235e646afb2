/* The chain rule, between the parameter elements being differentiated (the columns) and the sites: the places
 * where a circuit depends on them.
 *
 * A slot is a quantity that varies with the columns: first the columns themselves, then one for each link. A
 * circuit whose angles are plain parameters has no links, and nothing is evaluated for it. */
#ifndef KJ_SUPPORT_LINKS_H
#define KJ_SUPPORT_LINKS_H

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

#endif
