/* Moves qubits between cells and slots, in place. */
#ifndef KJ_BACKENDS_MPI_EXCHANGE_H
#define KJ_BACKENDS_MPI_EXCHANGE_H

#include "backends/mpi/link.h"
#include "execute/batch.h"

typedef struct kj_local_shard {
    char *amplitudes;
    uint32_t amplitude_bytes;
} kj_local_shard;

kj_status kj_run_transfer(const kj_team *team, kj_local_shard shard, const kj_transfer *transfer,
                          kj_error **error);

#endif
