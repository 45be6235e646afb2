/* A group is the processes, or ranks, that run one program together and divide its states between them.
 *
 * Every rank makes the same calls of the API, and each call is bracketed by `begin` and `end`. Whenever ranks
 * are about to communicate, they first meet, and learn whether any has failed or is doing something else. A
 * rank that fails goes straight to `end`, which is such a meeting too. So no rank ever waits for one that
 * will not come, and from then until `end` each function returns that failure without communicating. */
#ifndef KJ_BACKENDS_RANKS_H
#define KJ_BACKENDS_RANKS_H

#include "passes/shard/shard.h"

typedef struct kj_group_methods {
    void (*begin)(const kj_group *group);
    /* Each of these two takes this rank's status, with its error in `*error`, and leaves the group's there.
     * `subject` must be the same on every rank. */
    kj_status (*end)(kj_group *group, uint64_t subject, kj_status status, kj_error **error);
    /* For a failure that the caller may recover from. Outside a call, it just returns `status`. */
    kj_status (*vote)(const kj_group *group, kj_status status, kj_error **error);
    /* Replaces `value` with the least of any rank's. */
    kj_status (*least)(const kj_group *group, uint64_t *value, kj_error **error);
    /* Copies rank 0's bytes to the others. */
    kj_status (*share)(const kj_group *group, void *bytes, size_t length, kj_error **error);
    /* As `end`, but without a `begin`, and it waits for every rank to leave. Their calls fail until they do.
     */
    kj_status (*leave)(kj_group *group, kj_status status, kj_error **error);
    void (*release)(kj_group *group);
} kj_group_methods;

struct kj_group {
    const kj_group_methods *methods;
    uint32_t rank, size;
    uint32_t neighbours;        /* the ranks on this host, this one included */
    uint32_t cores;             /* this rank's share of those that they may use */
    uint32_t least_local;       /* the runtime sets this, from kj_least_local_qubits */
    _Atomic uint64_t exchanged; /* bytes of amplitudes that the ranks have sent, in calls that succeeded */
};

static inline uint32_t kj_shard_qubits(const kj_group *group, uint32_t qubits)
{
    return group ? kj_local_qubits(qubits, group->size, group->least_local) : qubits;
}

#endif
