/* The rule `branch` runs a dynamic circuit, by a walk of the tree of its measurement outcomes.
 *
 * A branch is all the shots that have seen the same outcomes, or else their exact probability. It forks at a
 * measurement that can go both ways. With 1,000 shots, `h q; measure q` leaves, say, 511 with the outcome 1
 * and 489 with 0. Each part runs the rest of the circuit once.
 *
 * The branches that are under way are the wave, and the others wait on a stack. Like the threads of a GPU's
 * warp, those of the wave that are at the earliest instruction take it together, as the batch. So those that
 * took different sides of an `if` meet again after it, and a basic block runs with their states in the SIMD
 * lanes, or in one launch on a GPU.
 *
 * If the wave can hold every branch of several rows of the run, they are walked together. A branch's row of
 * the run is called its origin, since `row` is that of its state.
 *
 * Wide states make a wave of one, and so a depth-first walk. There, a branch that waits keeps a copy of the
 * state if memory allows, and otherwise rebuilds it by replaying the trail of events that led to it. What a
 * seed gives depends on neither the width of the wave nor the memory.
 *
 * The node's children are the basic blocks, and last a leaf with no ops, which reads the state at the end of
 * a branch. All are held queries of one engine. */
#ifndef KJ_RUNTIME_RULES_BRANCH_TREE_H
#define KJ_RUNTIME_RULES_BRANCH_TREE_H

#include "runtime/recipe/engine.h"
#include "runtime/rules/branch/externs.h"

enum { KJ_MAX_FORKS_LOG = 20, KJ_MAX_FORKS = 1 << KJ_MAX_FORKS_LOG };

/* The rule's data. */
typedef struct kj_branching {
    kj_span instructions, inputs, angles, terminals; /* as in kj_control_flow */
    kj_span projectors;                              /* as for the rule `shot_noise` */
    uint32_t variables, bits;
    uint32_t most_inputs; /* of one block */
    uint32_t depth;       /* no branch forks more often than this; UINT32_MAX for no bound */
    bool samples_bits;    /* and not qubits */
    bool postselects;
    bool alone; /* the blocks are trajectories, which draw their own faults, so no two shots share a branch */
    bool one_shot; /* the state that is asked for is that of one shot */
} kj_branching;

/* What an instruction did to the state: it ran a block, or collapsed a qubit. */
typedef struct kj_event {
    uint32_t instruction;
    kj_outcome outcome; /* a weight of 0 is no event */
} kj_event;

#define KJ_VACANT UINT32_MAX

typedef struct kj_branch {
    uint32_t next; /* instruction; KJ_VACANT in a member of the wave that holds no branch */
    uint32_t row;  /* of its state, in the wave's array */
    uint32_t origin;
    bool is_chance;   /* something on its way could have gone otherwise */
    bool has_returns; /* the extern at its instruction has already been called for its shots */
    bool stopped;     /* it ended early, before its terminal measurements */
    bool rejected;    /* by a postselection */
    uint32_t repeats;
    double weight; /* the probability of its outcomes, each given those before */
    double kept; /* what else its state was divided by: its norm, and the chance of passing postselections */
    uint64_t shots, first_shot; /* no shots if the walk is exact */
    kj_stream stream;
    uint32_t idle_repeats;
    uint64_t last_repeat; /* a hash of its classical values at the last one */
} kj_branch;

typedef struct kj_waiting {
    kj_branch branch;
    kj_event event;             /* which is still to happen to it */
    void *state;                /* an array of one, or NULL if it must be rebuilt */
    size_t events, event_words; /* the length of the trail */
} kj_waiting;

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
    uint64_t max_forks; /* of an exact walk */
    /* Reads the batch, whose branches have just ended. After a failure, it may be asked again. */
    kj_status (*arrive)(kj_walk *walk, kj_error **error);
    uint32_t most_arrivals; /* in one batch; 0 stands for 1 */

    kj_run run; /* of one row, from the state of the branch at hand */
    uint32_t origins, most_origins;
    const kj_branching *program;
    const kj_instruction *instructions;
    const kj_state_methods *methods;

    /* The branch at hand, and its classical values. */
    kj_branch *branch;
    kj_word *memory;        /* the variables, then `bits`, then `counts` */
    kj_word *bits, *counts; /* the classical bits; the branch's shots in each tally */
    size_t memory_words;

    uint64_t forks, all_shots; /* of all the origins together */
    uint64_t *leaving;         /* the shots of each tally that are about to leave the branch */
    double prior;              /* the probability of passing the postselections that all branches share */
    kj_instruction refusal;    /* the last postselection that ended a branch */
    double *parameters;        /* for each origin, its elements and then its angles */
    double *inputs, span;
    kj_callee *callees;
    KJ_ARRAY(kj_return) returns; /* by shot */

    uint32_t width, extent; /* of the wave; and no later member has been used */
    kj_branch *wave;
    kj_word *wave_memory;
    uint32_t *owners; /* by row */
    bool *taken;      /* likewise, for packing the batch */
    kj_words vacant;

    /* The batch is at the instruction `here`, and `next` of its members is set only when it breaks up. The
     * arrays are by its members. */
    uint32_t here, count;
    uint32_t *batch, *rows;
    kj_half_weights *weights;
    kj_outcome *outcomes;

    KJ_ARRAY(kj_waiting) waiting;
    KJ_ARRAY(kj_word) waiting_memory;
    KJ_ARRAY(void *) spare_states;
    size_t states, max_states; /* outside the wave */
    KJ_ARRAY(kj_event) trail;
    KJ_ARRAY(double) trail_inputs;
};

static inline const kj_recipe_node *kj_final_reader(const kj_recipe *recipe, const kj_recipe_node *node)
{
    return kj_child_of(recipe, node, node->children.count - 1);
}

/* tree.c. No row has more than `most_branches`. At most `most_rows` may be walked together, and that must be
 * 1 if the circuit postselects or the rows have their own numbers. Release the walk even after a failure. */
kj_status kj_walk_start(kj_walk *walk, const kj_run *run, uint64_t most_branches, uint64_t most_rows,
                        kj_error **error);
/* Walks at most `most_origins` rows, each with these shots in each tally, and with its own stream. Without
 * `streams`, all have the same. */
kj_status kj_walk_rows(kj_walk *walk, const kj_run *rows, const uint64_t *shots, const kj_stream *streams,
                       kj_error **error);
void kj_walk_release(kj_walk *walk);
kj_status kj_refuse_forks(kj_error **error);

static inline kj_word *kj_memory_of(const kj_walk *walk, uint32_t member)
{
    return walk->wave_memory + member * walk->memory_words;
}

static inline double *kj_parameters_of(const kj_walk *walk, uint32_t origin)
{
    return walk->parameters + origin * (walk->node->elements + walk->program->angles.count);
}

/* Makes a member the branch at hand. */
static inline void kj_walk_select(kj_walk *walk, uint32_t member)
{
    walk->branch = &walk->wave[member];
    walk->memory = kj_memory_of(walk, member);
    walk->bits = walk->memory + walk->program->variables;
    walk->counts = walk->bits + kj_shot_words(walk->program->bits);
    walk->run.held.row = walk->branch->row;
}

/* Splits a new branch off the one at hand, with `share` of the weight and the shots in `leaving`. It joins
 * the batch if there is room in the wave. Otherwise it waits: for this outcome or, if there is none, to take
 * the instruction again. */
kj_status kj_walk_fork(kj_walk *walk, double share, kj_outcome outcome, kj_error **error);
/* Gives the batch consecutive rows, from the one that the walk's run then holds. */
kj_status kj_walk_pack(kj_walk *walk, kj_error **error);
/* Runs the block at `here` on the batch, or collapses its states to their `outcomes`. */
kj_status kj_walk_apply(kj_walk *walk, kj_error **error);

/* steps.c. Takes the batch through one instruction. If that may part its members, it sets their `next`, and
 * `here` becomes KJ_VACANT. */
kj_status kj_walk_step(kj_walk *walk, kj_error **error);
/* Records the `outcomes` of the measurement at `here`, and applies them. */
kj_status kj_walk_settle(kj_walk *walk, kj_error **error);

#endif
