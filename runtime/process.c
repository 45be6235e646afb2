#include "runtime/process.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "support/error.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic uint64_t counters[KJ_COUNTERS];

void kj_lock(void)
{
    pthread_mutex_lock(&lock);
}

void kj_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(kj_lock, kj_unlock, kj_unlock);
}

void kj_count(kj_counter counter, uint64_t amount)
{
    atomic_fetch_add(&counters[counter], amount);
}

const char *kj_version(void)
{
    return PACKAGE_VERSION;
}

kj_status kj_statistic(const char *name, double *value, kj_error **error)
{
    static const char *const names[KJ_COUNTERS] = {"programs_built", "programs_reused", "kernels_compiled",
                                                   "kernels_loaded"};
    for (int counter = 0; counter < KJ_COUNTERS; counter++) {
        if (strcmp(name, names[counter]) == 0) {
            *value = (double)counters[counter];
            return KJ_OK;
        }
    }
    return kj_fail(error, KJ_INVALID, "the process has no statistic called '%s'", name);
}
