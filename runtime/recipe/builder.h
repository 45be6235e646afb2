/* What the files that build recipes share. Each function that adds a subtree leaves its root last. */
#ifndef KJ_RUNTIME_RECIPE_BUILDER_H
#define KJ_RUNTIME_RECIPE_BUILDER_H

#include "ir/inputs.h"
#include "passes/derive/dependence.h"
#include "passes/reduce/split.h"
#include "runtime/recipe/engine.h"

typedef struct kj_builder {
    const kj_context *context;
    kj_compiled_recipe *made;
    const kj_engine *engine; /* that every leaf must have, or NULL */
    bool is_dynamic;         /* or noisy, or for some other reason it has no one final state to read */
    bool wants_acceptance;   /* the runs will ask for that */
    bool is_conjugated;      /* the Clifford gates have been taken out of the circuit at hand */
    uint8_t log_shots;       /* of the whole query */
    kj_span weights;         /* for the rule `pauli_sum` */
    kj_inputs inputs;
    bool out_of_memory; /* storing data is not checked each time; the next node fails */
} kj_builder;

/* Copies an array to the recipe's data. */
kj_span kj_store_span(kj_builder *b, const void *items, size_t count, size_t size);
#define KJ_STORE_ARRAY(b, array) kj_store_span(b, (array).items, (array).count, sizeof *(array).items)
#define KJ_STORE_STRUCT(b, value) kj_store_span(b, &(value), 1, sizeof(value)).offset

/* Adds a node that answers `query` about `ir`. If `children` is NULL, its one child is the last node. */
kj_status kj_add_node(kj_builder *b, kj_rule_kind rule, const kj_ir *ir, const kj_query *query, uint64_t data,
                      const kj_words *children, kj_error **error);
/* Pushes the number of the last node, or else KJ_NO_NODE. */
void kj_note_child(kj_builder *b, kj_words *children, bool present);

/* Copies the circuit and the query, and chooses an engine for them. */
kj_status kj_add_leaf(kj_builder *b, const kj_ir *ir, const kj_query *query, uint32_t pieces,
                      kj_error **error);

/* The same with an engine's own estimate and code, which it takes over even if it fails. */
kj_status kj_add_compiled_leaf(kj_builder *b, const kj_ir *ir, const kj_query *query, uint32_t pieces,
                               const kj_engine *engine, kj_estimate estimate, void *code, kj_error **error);
/* Over the last node, which has the exact means of the query's strings. */
kj_status kj_add_shot_noise(kj_builder *b, const kj_ir *ir, const kj_query *query, kj_error **error);

/* A kj_span of bool, for the rules that estimate strings. */
kj_span kj_store_projectors(kj_builder *b, const kj_lists *strings);

/* As kj_is_worth_splitting. A noisy circuit counts twice its width, as its density matrix does. */
static inline bool kj_may_split(const kj_context *context, uint32_t qubits, bool plain)
{
    return kj_is_worth_splitting(&context->options.settings, qubits << context->is_noisy, plain);
}

/* Splits the circuit if that may be done and pays. Release the partition in any case. */
kj_status kj_try_split(const kj_builder *b, const kj_ir *ir, const kj_query *query, kj_partition *partition,
                       bool *pays, kj_error **error);
/* The query's sites are ops of the partition's IR. */
kj_status kj_add_product(kj_builder *b, const kj_ir *ir, const kj_partition *partition, const kj_query *query,
                         kj_error **error);
/* The same as kj_try_split, for a dynamic circuit that may be split. */
kj_status kj_try_slicing(const kj_builder *b, const kj_ir *ir, const kj_query *query, kj_partition *partition,
                         bool *pays, kj_error **error);

/* These answer for strings, or for the state, and their columns are elements. They take a static circuit; one
 * that has been split; a dynamic one; and a shape of a dynamic one, which may be either. */
kj_status kj_add_static(kj_builder *b, const kj_ir *ir, const kj_query *query, kj_error **error);
kj_status kj_add_partition(kj_builder *b, const kj_ir *ir, const kj_partition *partition,
                           const kj_query *query, kj_error **error);
kj_status kj_add_reduced_dynamic(kj_builder *b, const kj_ir *ir, const kj_query *query, kj_error **error);
kj_status kj_add_piece(kj_builder *b, const kj_ir *ir, const kj_query *query, kj_error **error);

/* Puts the rule `chain_rule` over the last node. */
kj_status kj_add_chain_rule(kj_builder *b, const kj_ir *ir, const kj_query *query, const kj_chain *chain,
                            kj_error **error);

/* Finds the sites of a whole circuit. After those that are ops, each column that is a real number of the
 * state input is one, and is listed in `state_parts`. There is room for a site for each column of an input.
 * False if memory ran out. */
bool kj_find_whole_sites(const kj_builder *b, const kj_ir *ir, const kj_query *query, kj_sited *sited,
                         kj_words *state_parts);

/* build_subjects.c. Says how many values the query has, and makes strings of them where that is cheaper than
 * reading the final state, or is the only way. The query is then of observables, with `b->weights`. */
kj_status kj_settle_subject(kj_builder *b, const kj_ir *ir, kj_query *query, kj_lists *strings,
                            kj_error **error);

/* build_sweeps.c. The input that has this element, or NULL; whether any has a column; and the rule `sweeps`.
 */
const kj_input *kj_input_of(const kj_builder *b, uint32_t element);
bool kj_varies_inputs(const kj_builder *b, const kj_query *query);
kj_status kj_add_sweeps(kj_builder *b, const kj_ir *ir, const kj_query *query, kj_error **error);

/* The message is that wrt names the element, and then `fault`. */
kj_status kj_refuse_element(const kj_ir *ir, uint32_t element, const char *fault, kj_error **error);
/* What a dynamic circuit does not allow: a column that its classical code reads; and a parameter shift that
 * is not one pair of runs, or whose slope differs between branches. */
kj_status kj_check_inputs(const kj_ir *ir, const kj_query *query, kj_error **error);
kj_status kj_check_shifts(const kj_sited *sited, kj_error **error);

/* Answers for the static circuit that deferring the measurements makes, and sets `done`, unless that is
 * impossible or takes more ancillas than this. */
kj_status kj_add_deferred(kj_builder *b, const kj_ir *ir, const kj_query *query, uint32_t ancillas,
                          bool *done, kj_error **error);

/* build_noise.c. Whether the engines `density` and `trajectories` are to answer; and their answer. */
bool kj_takes_noise_engines(const kj_builder *b, const kj_ir *ir);
kj_status kj_add_noisy(kj_builder *b, const kj_ir *ir, const kj_query *query, kj_error **error);

/* build_clifford.c. Answers by that engine, and sets `done`, if it is named or is the cheapest. `pieces` is
 * as for a leaf; or 0 if the circuit may still be split, and it is then taken only if its active part is
 * small. */
kj_status kj_try_clifford(kj_builder *b, const kj_ir *ir, const kj_query *query, uint32_t pieces, bool *done,
                          kj_error **error);

/* build_branch.c. The rule `branch`, on as few qubits as pays; and about what that costs, or INFINITY. */
double kj_narrow_walk_cost(const kj_builder *b, const kj_ir *ir, const kj_query *query);
kj_status kj_add_dynamic(kj_builder *b, const kj_ir *ir, const kj_query *query, kj_error **error);

#endif
