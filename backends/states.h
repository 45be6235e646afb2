/* Where a backend keeps the states that the runtime holds between routines: host memory, unless a native
 * backend brings a store of its own. Only results then leave that memory.
 *
 * Any number of threads may call a store at once, each with its own states. The runtime's calls depend only
 * on the program, its inputs and what the store returned, so ranks that share a state all make the same ones.
 */
#ifndef KJ_BACKENDS_STATES_H
#define KJ_BACKENDS_STATES_H

#include "execute/measure/collapse.h"
#include "support/error.h"

/* One of the states of an allocation. Only its store knows what `states` points to. */
typedef struct kj_held {
    void *states;
    uint64_t row;
    uint32_t qubits;
    bool single;
    uint64_t more_rows; /* that follow it and are read with it; see `batch_bytes` */
} kj_held;

static inline size_t kj_state_bytes(uint32_t qubits, bool single)
{
    return 2 * (single ? sizeof(float) : sizeof(double)) << qubits;
}

/* For a store whose allocations are plain arrays in host memory. */
static inline kj_state kj_host_state(kj_held held)
{
    char *amplitudes = (char *)held.states + held.row * kj_state_bytes(held.qubits, held.single);
    return (kj_state){amplitudes, held.qubits, held.single};
}

/* The draws from one state, which does not change between them. */
typedef struct kj_draws {
    kj_held state;
    kj_stream stream;
    void *sampler;          /* NULL at first, and then the store's */
    const kj_quota *quotas; /* for several rows, in place of `stream`. One draw then takes all their shots */
} kj_draws;

/* Row `to` gets row `from`, collapsed unless the outcome's weight is 0. */
typedef struct kj_row_move {
    uint32_t from, to;
    kj_outcome outcome;
} kj_row_move;

typedef struct kj_store {
    /* As kj_check_states. It is asked before each allocation, and before a routine that keeps no state. */
    kj_status (*check)(uint32_t qubits, uint32_t amplitude_bytes, double copies, kj_error **error);
    /* The amplitudes are not set. */
    kj_status (*allocate)(uint32_t qubits, bool single, uint64_t rows, void **states, kj_error **error);
    void (*release)(void *states); /* accepts NULL */

    /* From host memory, in natural order. NULL stands for the state with every qubit 0. */
    kj_status (*upload)(const kj_team *team, kj_held to, const void *amplitudes, kj_error **error);
    kj_status (*fetch)(const kj_team *team, kj_held from, void *amplitudes, kj_error **error);
    kj_status (*copy)(const kj_team *team, kj_held to, kj_held from, kj_error **error);

    /* [index][re, im] */
    kj_status (*amplitudes)(const kj_team *team, kj_held state, const uint64_t *indices, uint64_t count,
                            double *parts, kj_error **error);
    /* As kj_state_marginal. */
    kj_status (*marginal)(const kj_team *team, kj_held state, const uint32_t *qubits, uint32_t count,
                          double *probabilities, kj_error **error);
    /* As kj_sampler_draw: shot i is the first index at which the running weight passes the whole weight times
     * uniform number `first_shot + i` of the stream. End the draws even after a failure. */
    kj_status (*draw)(const kj_team *team, kj_draws *draws, uint64_t first_shot, uint64_t count,
                      uint64_t *indices, kj_error **error);
    void (*end_draws)(kj_draws *draws);
    /* As kj_halves_weigh and kj_halves_collapse. */
    kj_status (*weigh)(const kj_team *team, kj_held state, kj_split split, bool overlap,
                       kj_half_weights *weights, kj_error **error);
    kj_status (*collapse)(const kj_team *team, kj_held state, kj_split split, bool from, bool to,
                          double scale, kj_error **error);

    /* Optional. Says whether a caller's memory is inside the store's. If so, it can stand for an allocation,
     * and for host memory in `upload`, `fetch` and a job. */
    kj_status (*locate)(const void *memory, bool *inside, kj_error **error);
    /* Optional, for a store that is slow to answer: the states to run and read at once. `upload`, `fetch`,
     * `copy`, `amplitudes`, `marginal`, `draw` and `weigh` then take `more_rows`, and give each row's results
     * in turn. */
    uint64_t batch_bytes;
    /* With that. It reads all the rows before it writes any. */
    kj_status (*rearrange)(const kj_team *team, kj_held first, uint32_t qubit, const kj_row_move *moves,
                           uint64_t count, kj_error **error);
    /* With that too, and between two allocations. `dropped` is the mask of one qubit, or 0. A row gets only
     * the half in which that is its outcome's `from`, normalised. The higher qubits move down, and any that
     * `to` has beyond them are 0. */
    kj_status (*extract)(const kj_team *team, kj_held to, kj_held from, uint64_t dropped,
                         const kj_row_move *moves, uint64_t count, kj_error **error);
    /* With that as well. It sets amplitudes, which are given in the states' precision. The indices are
     * distinct, and their bits above the qubits count rows. */
    kj_status (*place)(const kj_team *team, kj_held first, const uint64_t *indices, uint64_t count,
                       const void *amplitudes, kj_error **error);
    /* Optional. `wait` ends the work on a caller's stream, and `trim` frees the memory that is kept for
     * reuse. */
    kj_status (*wait)(void *stream, kj_error **error);
    void (*trim)(void);
    /* For a backend that leaves work `unfinished`: see kj_team. */
    void (*finish)(const kj_team *team);
} kj_store;

/* The states of this width in `batch_bytes`, which may be none. */
static inline uint64_t kj_states_in_batch(const kj_store *store, uint32_t qubits, bool single)
{
    return qubits < 64 ? store->batch_bytes / kj_state_bytes(0, single) >> qubits : 0;
}

#endif
