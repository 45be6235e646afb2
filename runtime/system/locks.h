/* What the whole process shares: its locks, and the counters. */
#ifndef KJ_RUNTIME_SYSTEM_LOCKS_H
#define KJ_RUNTIME_SYSTEM_LOCKS_H

#include <stdint.h>

/* A thread takes them in this order. A fork waits for all, so a child never finds work half done.
 *
 * These are the locks that the runtime and the backends share. The others are private, and a fork does not
 * wait for them: the child resets the thread pool's and MPI's, and is refused before it reaches those of a
 * GPU. */
void kj_lock_plugins(void);
void kj_unlock_plugins(void);
void kj_lock_compiler(void);
void kj_unlock_compiler(void);
/* The lock of the caches, which is held only briefly. */
void kj_lock(void);
void kj_unlock(void);

typedef enum kj_counter {
    KJ_PROGRAMS_BUILT,
    KJ_PROGRAMS_REUSED,
    KJ_KERNELS_COMPILED,
    KJ_KERNELS_LOADED,
    KJ_COUNTERS
} kj_counter;

void kj_count(kj_counter counter, uint64_t amount);

#endif
