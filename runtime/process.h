/* What the whole process shares: one lock, and the counters. */
#ifndef KJ_RUNTIME_PROCESS_H
#define KJ_RUNTIME_PROCESS_H

#include <stdint.h>

/* Guards the runtime's caches. It is held only briefly, and a fork waits for it. */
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
