/* The process's threads. They start when first needed, sleep when idle, and start again after a fork. */
#ifndef KJ_EXECUTE_POOL_H
#define KJ_EXECUTE_POOL_H

#include <stdint.h>

enum { KJ_MAX_THREADS = 256 };

typedef void (*kj_task)(void *context, uint64_t index, uint32_t worker);

/* Runs task(context, index, worker) for each index below `count`, and returns when all are done. Workers are
 * numbered below `threads`, and 0 is the caller. If the pool is busy, the caller does all the work. */
void kj_parallel(uint32_t threads, uint64_t count, kj_task task, void *context);

/* KETJIT_THREADS, or else the cores that this process may use. */
uint32_t kj_default_threads(void);

#endif
