/* The states of a group. An allocation is this rank's shard of each row, and a state is in natural order: the
 * rank's number is its top qubits. Whatever is read from a state comes to every rank. */
#ifndef KJ_BACKENDS_MPI_STORE_H
#define KJ_BACKENDS_MPI_STORE_H

#include "backends/mpi/link.h"
#include "backends/states.h"

/* The store is made from the host's, which does the work within a shard. */
const kj_store *kj_make_sharded_store(const kj_store *host);

/* This rank's place in a state. */
typedef struct kj_portion {
    uint32_t qubits, number; /* of its shard */
    uint32_t shards;
    bool counts; /* it is not a copy of another rank's */
    size_t bytes;
} kj_portion;

kj_portion kj_portion_of(const kj_group *group, uint32_t qubits, bool single);
/* Fills in the other ranks' shards of a whole state in host memory. */
kj_status kj_gather_shards(const kj_group *group, kj_portion portion, char *state, kj_error **error);

/* Replaces each value with its sum over the shards, after a meeting about `subject`. */
kj_status kj_add_shards(const kj_team *team, kj_portion portion, uint64_t subject, double *values,
                        size_t count, kj_error **error);
/* Moves qubits between cells and slots, in place. */
kj_status kj_run_transfer(const kj_team *team, kj_held shard, const kj_transfer *transfer, kj_error **error);

#endif
