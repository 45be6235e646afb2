#include "execute/progress.h"

#include <time.h>

enum { REPORT_NANOSECONDS = 50000000 };

uint64_t kj_now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

bool kj_watch_poll(kj_watch *watch, double fraction)
{
    if (watch->progress && !kj_watch_stopped(watch)) {
        uint64_t now = kj_now();
        if (now >= watch->next_report) {
            /* The first poll only starts the clock, so that short work never calls back. */
            if (watch->next_report && watch->progress(watch->context, watch->start + watch->span * fraction))
                atomic_store(&watch->stopped, true);
            watch->next_report = now + REPORT_NANOSECONDS;
        }
    }
    return kj_watch_stopped(watch);
}
