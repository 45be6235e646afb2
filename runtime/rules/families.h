/* What the rules `product` and `tensor_product` share: running the pieces of a circuit that has been split.
 *
 * Pieces that differ only in their qubits and numbers have one shape, and make a family. They share a child,
 * which runs them as one batch. With 3 members and 8 rows of the caller's, that batch has 24 rows, which are
 * here called items. They go member by member, so item 9 is member 1 at row 1. */
#ifndef KJ_RUNTIME_RULES_FAMILIES_H
#define KJ_RUNTIME_RULES_FAMILIES_H

#include "runtime/recipe/run.h"

/* Each span is of uint32_t, and but for the last has an equal part for each member. */
typedef struct kj_family {
    uint32_t members;
    uint32_t shot_bits;   /* in a sample of the child */
    double cost;          /* of one member at one row */
    kj_span qubits;       /* ascending */
    kj_span is_cone;      /* one: whether it is a light cone, and not a whole piece */
    kj_span angles;       /* for each of the child's elements, the node that gives it */
    kj_span entries;      /* for each of its numbers, which are those of matrices, the circuit's */
    kj_span factors;      /* for each of its strings, the factor that it is */
    kj_span sites;        /* for each of its columns, the circuit's site, or KJ_FIXED */
    kj_span read;         /* the circuit's qubits that a distribution or a sample reads */
    kj_span read_locally; /* the same for all members, as the child numbers them */
} kj_family;

/* A family has a child for each of these, or none. Child `round * families + family` runs in that round. */
enum { KJ_ROUND_VALUES, KJ_ROUND_DERIVATIVES, KJ_ROUND_CROSS_TERMS, KJ_ROUNDS };

/* The data of both rules. */
typedef struct kj_product {
    kj_span nodes; /* the circuit's angle expressions */
    kj_span families;
    double cost;    /* of all the children, at one row */
    uint32_t phase; /* the node of the global phase */
    uint32_t bits;  /* in a sample */
    uint32_t factor_count;
    uint32_t longest;          /* the most factors in a string */
    kj_span factors, ends;     /* lists, as in kj_lists: the factors of each string */
    kj_span copies, copy_ends; /* more lists: the bits of a sample that each qubit is measured into */
} kj_product;

/* One slice of rows. A rule puts this first in a struct of its own. */
typedef struct kj_product_run {
    const kj_recipe_node *node;
    const kj_run *run;
    const kj_product *product;
    double *angles; /* [row][node] */
    double cost_done, cost;
} kj_product_run;

/* The scratch that kj_product_begin takes. */
kj_scratch_size kj_product_scratch(const kj_recipe_node *node, const kj_run *run);
kj_status kj_product_begin(kj_product_run *p, const kj_recipe_node *node, const kj_run *run, double **scratch,
                           kj_error **error);

/* Consecutive items of a family. `run` has their angles and numbers. */
typedef struct kj_items_run {
    kj_product_run *whole;
    const kj_family *family;
    const kj_recipe_node *child;
    kj_run run;
    uint64_t first_item;
    const uint32_t *order; /* of the members, or NULL */
    double *scratch;
} kj_items_run;

typedef struct kj_family_visitor {
    double (*item_scratch)(const kj_items_run *items);
    kj_status (*run)(kj_items_run *items, kj_error **error);
    bool (*apart)(const kj_items_run *items); /* optional: whether no batch may mix members */
} kj_family_visitor;

/* Visits every item of every family that has a child in this round. */
kj_status kj_run_round(kj_product_run *p, unsigned round, const kj_family_visitor *visitor, kj_error **error);

/* Gives each item a random stream, which follows from its row, its piece and the label. */
void kj_give_streams(kj_items_run *items, uint64_t label, kj_stream *streams);

static inline uint64_t kj_item_row(const kj_items_run *items, uint64_t item)
{
    return (items->first_item + item) % items->whole->run->batch.rows;
}

static inline uint32_t kj_item_member(const kj_items_run *items, uint64_t item)
{
    uint64_t place = (items->first_item + item) / items->whole->run->batch.rows;
    return items->order ? items->order[place] : (uint32_t)place;
}

/* A member's part of one of the family's spans, which has `length` for each. */
static inline const uint32_t *kj_member_part(const kj_items_run *items, kj_span span, uint32_t member,
                                             size_t length)
{
    return (const uint32_t *)kj_items_of(items->run.recipe, span) + member * length;
}

#endif
