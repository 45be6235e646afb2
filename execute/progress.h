/* How long work reports its progress and learns that it should stop. */
#ifndef KJ_EXECUTE_PROGRESS_H
#define KJ_EXECUTE_PROGRESS_H

#include <stdatomic.h>
#include <stdbool.h>

#include "ketjit.h"

/* A zeroed one never stops. */
typedef struct kj_watch {
    const atomic_bool *cancel; /* may be NULL, as may `progress` */
    kj_progress progress;
    void *context;
    double start, span; /* the part of the whole job that the current work is */
    uint64_t next_report;
    atomic_bool stopped;
} kj_watch;

/* Nanoseconds on a monotonic clock. */
uint64_t kj_now(void);

/* For any thread. */
static inline bool kj_watch_stopped(const kj_watch *watch)
{
    return atomic_load_explicit(&watch->stopped, memory_order_relaxed) ||
           (watch->cancel && atomic_load_explicit(watch->cancel, memory_order_relaxed));
}

/* The same, but it may also report `fraction` of the current work. Only for the thread that called the API.
 */
bool kj_watch_poll(kj_watch *watch, double fraction);

#endif
