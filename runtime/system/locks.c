#include "runtime/system/locks.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "support/error.h"

static pthread_mutex_t plugins = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t compiler = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t caches = PTHREAD_MUTEX_INITIALIZER;
static _Atomic uint64_t counters[KJ_COUNTERS];

/* A mutex is not fair: without this gate, threads that compile in turn could keep a fork waiting for ever. */
static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;

/* A plugin's entry point may fork, as a GPU's driver can when it starts. Its thread then has this lock. */
static _Thread_local bool loads_plugin;

void kj_lock_plugins(void)
{
    loads_plugin = true;
    pthread_mutex_lock(&plugins);
}

void kj_unlock_plugins(void)
{
    loads_plugin = false;
    pthread_mutex_unlock(&plugins);
}

void kj_lock_compiler(void)
{
    pthread_mutex_lock(&gate);
    pthread_mutex_lock(&compiler);
    pthread_mutex_unlock(&gate);
}

void kj_unlock_compiler(void)
{
    pthread_mutex_unlock(&compiler);
}

void kj_lock(void)
{
    pthread_mutex_lock(&caches);
}

void kj_unlock(void)
{
    pthread_mutex_unlock(&caches);
}

static void lock_all(void)
{
    if (!loads_plugin)
        pthread_mutex_lock(&plugins);
    pthread_mutex_lock(&gate);
    pthread_mutex_lock(&compiler);
    kj_lock();
}

static void unlock_all(void)
{
    kj_unlock();
    pthread_mutex_unlock(&compiler);
    pthread_mutex_unlock(&gate);
    if (!loads_plugin)
        pthread_mutex_unlock(&plugins);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(lock_all, unlock_all, unlock_all);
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
