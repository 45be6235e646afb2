/* A recipe answers one query about one structure. It is a tree: each inner node is a rule that combines the
 * results of its children, and each leaf is a circuit for an engine to run.
 *
 *     pauli_sum             1 observable of 1000 strings
 *       chain_rule          2 columns, 2000 sites
 *         product           1000 pieces of 1 shape
 *           x1000 run       statevector, 4 qubits
 *
 * The tree holds no pointer, and none of the circuit's numbers. So the process caches it by structural hash
 * and query, and a library that is compiled ahead of time holds it as plain bytes. */
#ifndef KJ_RUNTIME_RECIPE_RECIPE_H
#define KJ_RUNTIME_RECIPE_RECIPE_H

#include "ir/query.h"

/* Each is a file or a folder of runtime/rules/. */
typedef enum kj_rule_kind {
    KJ_RULE_INPUTS,
    KJ_RULE_UNIT_VECTORS,
    KJ_RULE_SHIFTS,
    KJ_RULE_PAULI_SUM,
    KJ_RULE_SHOT_NOISE,
    KJ_RULE_WALSH,
    KJ_RULE_RATIO,
    KJ_RULE_CHAIN_RULE,
    KJ_RULE_SWEEPS,
    KJ_RULE_DUAL,
    KJ_RULE_PRODUCT,
    KJ_RULE_TENSOR_PRODUCT,
    KJ_RULE_RELABEL,
    KJ_RULE_BRANCH,
    KJ_RULE_RUN,
    KJ_RULE_KINDS
} kj_rule_kind;

/* An array within a recipe's data. The offset is in bytes, and the count in items. */
typedef struct kj_span {
    uint64_t offset, count;
} kj_span;

#define KJ_NO_NODE UINT32_MAX

typedef struct kj_recipe_node {
    kj_rule_kind rule;
    kj_readout readout;
    uint32_t qubits, elements; /* of the circuit that it answers for */
    uint32_t values, columns;  /* M and W */
    kj_span children;          /* of uint32_t: a node, or KJ_NO_NODE */
    uint64_t data;             /* the offset of the rule's own struct; or the number of a leaf */
} kj_recipe_node;

/* Children come before their parents, so the root is last. */
typedef struct kj_recipe {
    KJ_ARRAY(kj_recipe_node) nodes;
    KJ_ARRAY(char) data;
    const void *leaves; /* beside the tree: what the rule `run` finds by a leaf's number */
} kj_recipe;

static inline const kj_recipe_node *kj_root(const kj_recipe *recipe)
{
    return &recipe->nodes.items[recipe->nodes.count - 1];
}

static inline const void *kj_items_of(const kj_recipe *recipe, kj_span span)
{
    return recipe->data.items + span.offset;
}

static inline const void *kj_data_of(const kj_recipe *recipe, const kj_recipe_node *node)
{
    return recipe->data.items + node->data;
}

/* NULL if there is none. */
static inline const kj_recipe_node *kj_child_of(const kj_recipe *recipe, const kj_recipe_node *node,
                                                size_t index)
{
    uint32_t child = ((const uint32_t *)kj_items_of(recipe, node->children))[index];
    return child == KJ_NO_NODE ? NULL : &recipe->nodes.items[child];
}

#endif
