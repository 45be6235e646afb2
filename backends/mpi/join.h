/* Starting MPI, and making groups from its communicators. */
#ifndef KJ_BACKENDS_MPI_JOIN_H
#define KJ_BACKENDS_MPI_JOIN_H

#include <mpi.h>
#include <pthread.h>

#include "backends/mpi/link.h"

/* Our own copy of a communicator, so that no message of ours can meet one of the caller's. Every group made
 * from that communicator shares it. */
typedef struct kj_mpi_link {
    MPI_Comm communicator;
    uint32_t rank, size, neighbours, cores;
    uint32_t references;
    kj_status failure; /* that the ranks have learnt of in this call, with its message */
    char message[1024];
    uint64_t traded; /* bytes that this rank has sent in this call */
    MPI_Request trades[KJ_OPEN_TRADES][2];
} kj_mpi_link;

typedef struct kj_linked_group {
    kj_group group;
    kj_mpi_link *link;
} kj_linked_group;

/* As kj_native's `join`. */
kj_status kj_join(const char *communicator, kj_group **group, kj_error **error);
void kj_release_group(kj_group *group);

/* MPI is asked only for calls from one thread at a time, so the process has one lock. It may be taken again.
 */
extern pthread_mutex_t kj_mpi_lock;
bool kj_mpi_has_ended(void);
/* Why this thread may not call MPI now, or NULL. */
const char *kj_mpi_refusal(void);
#define KJ_MPI_HAS_ENDED \
    "the backend 'mpi' cannot be used after MPI_Finalize, or in a child forked during one of its calls"
/* Turns what an MPI function returned into a status. */
kj_status kj_check_mpi(int code, kj_error **error);

extern const kj_group_methods kj_link_methods;

#endif
