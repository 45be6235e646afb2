/* Follows the branches of a dynamic circuit, depth first.
 *
 * A branch is all the shots that have seen the same outcomes, or else their exact probability. It forks at a
 * measurement that can go both ways. The branch that waits keeps a copy of the state if memory allows, and
 * otherwise rebuilds it from the trail of steps that led there. */
#ifndef KJ_RUNTIME_DYNAMIC_WALK_H
#define KJ_RUNTIME_DYNAMIC_WALK_H

#include "runtime/dynamic/externs.h"
#include "runtime/dynamic/script.h"

/* What a step did to the state: a stretch, or else a collapse. */
typedef struct kj_event {
    uint32_t step;
    bool outcome;
    double scale; /* 0 for no event */
} kj_event;

/* A state, and what is certain of it. */
typedef struct kj_branch_state {
    void *amplitudes; /* an allocation of the store */
    bool is_zero;     /* all qubits are 0, and the amplitudes have not been written yet */
    uint64_t known, ones;
} kj_branch_state;

typedef struct kj_branch {
    uint32_t step;
    double weight;
    uint64_t first_shot, shots; /* no shots if the walk is exact */
    kj_stream stream;
    bool has_results; /* the extern at its step has already been called for its shots */
    uint32_t repeats, idle_repeats;
    uint64_t last_repeat; /* a hash of its classical values at the last one */

    /* For a branch that waits: */
    kj_branch_state state; /* before `event`. The amplitudes are NULL if they must be rebuilt */
    kj_event event;
    size_t events, event_words; /* the length of the trail */
} kj_branch;

typedef struct kj_walk kj_walk;
struct kj_walk {
    /* The caller sets these, and zeroes the rest. */
    kj_script *script;
    const kj_run *run;
    bool may_collapse;
    /* Reads the branch that has just ended. */
    kj_status (*arrive)(kj_walk *walk, kj_error **error);

    kj_branch branch;
    kj_branch_state state;
    kj_word *memory; /* the variables, then the classical bits */
    bool stopped;    /* the branch ended early, before its terminal measurements */

    uint64_t row, forks;
    double progress, progress_span;
    size_t memory_words, state_bytes;
    double *elements;
    kj_binding *bindings;
    kj_callee *callees;
    KJ_ARRAY(kj_branch) waiting;
    KJ_ARRAY(kj_word) waiting_memory;
    KJ_ARRAY(kj_event) trail;
    KJ_ARRAY(kj_word) trail_memory; /* the variables at each stretch that read them */
    KJ_ARRAY(kj_word) results;      /* of an extern, by shot */
    KJ_ARRAY(void *) spare_states;
    size_t states, max_states;
};

/* Release the walk even after a failure. */
kj_status kj_walk_start(kj_walk *walk, kj_error **error);
/* If `amplitudes` is not NULL, the state is kept there; that needs an exact walk that may not collapse, and
 * a store that is host memory. */
kj_status kj_walk_row(kj_walk *walk, uint64_t row, uint64_t shots, kj_stream stream, void *amplitudes,
                      kj_error **error);
void kj_walk_release(kj_walk *walk);

/* The run of this walk's row, from the branch's state. */
kj_run kj_walk_run(const kj_walk *walk);
kj_held kj_walk_state(const kj_walk *walk);

static inline const kj_store *kj_walk_store(const kj_walk *walk)
{
    return walk->script->context->store;
}

#endif
