/* The rule `branch` runs a dynamic circuit, by a depth-first walk of the tree of its measurement outcomes.
 *
 * A branch is all the shots that have seen the same outcomes, or else their exact probability. It forks at a
 * measurement that can go both ways. With 1,000 shots, `h q; measure q` leaves, say, 511 waiting with the
 * outcome 1, while 489 go on with 0. Each runs the rest of the circuit once.
 *
 * A branch that waits keeps a copy of the state if memory allows, and otherwise rebuilds it by replaying the
 * trail of events that led there. The node's children are the basic blocks, and last a leaf with no ops,
 * which reads the state at the end of a branch. All are held queries of one engine. */
#ifndef KJ_RUNTIME_RULES_BRANCH_TREE_H
#define KJ_RUNTIME_RULES_BRANCH_TREE_H

#include "runtime/recipe/engine.h"
#include "runtime/rules/branch/externs.h"

/* The rule's data. */
typedef struct kj_branching {
    kj_span instructions, terminals; /* as in kj_control_flow */
    kj_span projectors;              /* as for the rule `shot_noise` */
    uint32_t variables, bits;
    bool samples_bits; /* and not qubits */
} kj_branching;

/* What an instruction did to the state: it ran a block, or collapsed a qubit. */
typedef struct kj_event {
    uint32_t instruction;
    bool outcome;
    double scale; /* 0 for no event */
} kj_event;

typedef struct kj_branch {
    uint32_t next; /* instruction */
    double weight;
    uint64_t first_shot, shots; /* no shots if the walk is exact */
    kj_stream stream;
    void *state;      /* NULL, for one that waits, if it must be rebuilt */
    bool has_returns; /* the extern at its instruction has already been called for its shots */
    uint32_t repeats, idle_repeats;
    uint64_t last_repeat; /* a hash of its classical values at the last one */
    /* For a branch that waits: */
    kj_event event;             /* which is still to happen to its state */
    size_t events, event_words; /* the length of the trail */
} kj_branch;

/* What an extern returned to one shot. */
typedef struct kj_return {
    kj_word word;
    uint64_t tally;
} kj_return;

typedef struct kj_walk kj_walk;
struct kj_walk {
    /* The caller sets these, and zeroes the rest. */
    const kj_recipe_node *node;
    /* Shots are counted in this many independent tallies: none if the walk is exact, one for samples, and
     * one for each string that is estimated. */
    uint32_t tallies;
    /* Reads the branch that has just ended. */
    kj_status (*arrive)(kj_walk *walk, kj_error **error);

    kj_run run; /* of one row, from the branch's state */
    const kj_branching *program;
    const kj_instruction *instructions;
    const kj_state_methods *methods;
    kj_branch branch;
    kj_word *memory;        /* the variables, then `bits`, then `counts` */
    kj_word *bits, *counts; /* the classical bits; the branch's shots in each tally */
    bool stopped;           /* the branch ended early, before its terminal measurements */

    size_t memory_words;
    uint64_t forks, *leaving; /* the shots of each tally that are about to leave the branch */
    double *elements, span;
    kj_binding *bindings;
    kj_callee *callees;
    KJ_ARRAY(kj_branch) waiting;
    KJ_ARRAY(kj_word) waiting_memory;
    KJ_ARRAY(kj_event) trail;
    KJ_ARRAY(kj_word) trail_memory; /* the variables at each block that read them */
    KJ_ARRAY(kj_return) returns;    /* by shot */
    KJ_ARRAY(void *) spare_states;
    size_t states, max_states;
};

static inline const kj_recipe_node *kj_final_reader(const kj_recipe *recipe, const kj_recipe_node *node)
{
    return kj_child_of(recipe, node, node->children.count - 1);
}

/* Release the walk even after a failure. */
kj_status kj_walk_start(kj_walk *walk, const kj_run *run, kj_error **error);
/* Walks the one row of `row`, with `shots` in each tally. */
kj_status kj_walk_row(kj_walk *walk, const kj_run *row, uint64_t shots, kj_stream stream, kj_error **error);
void kj_walk_release(kj_walk *walk);

#endif
