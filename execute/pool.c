#include "execute/pool.h"

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>

#include "execute/progress.h"
#include "support/bits.h"
#include "support/cgroup.h"

/* A worker spins this long before it sleeps, since waking costs more than a small stage. */
enum { SPIN_NANOSECONDS = 200000, CACHE_LINE = 64 };

/* The door is open while its round is odd. A worker takes part only if it enters then, and the caller waits
 * only for those that did, so a worker that is asleep or has lost its core delays nobody. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t wake;
    atomic_bool busy;
    uint32_t started;
    kj_task task;
    void *context;
    uint32_t threads;
    _Alignas(CACHE_LINE) atomic_uint round;
    atomic_uint inside, sleepers;
    /* Each worker has a range of its own, so that it meets the same memory stage after stage. */
    struct {
        _Alignas(CACHE_LINE) _Atomic uint64_t next;
        uint64_t end;
    } ranges[KJ_MAX_THREADS];
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void take_tasks(uint32_t worker)
{
    for (uint32_t i = 0; i < pool.threads; i++) {
        uint32_t owner = (worker + i) % pool.threads;
        for (uint64_t index;
             (index = atomic_fetch_add(&pool.ranges[owner].next, 1)) < pool.ranges[owner].end;)
            pool.task(pool.context, index, worker);
    }
}

static void await_round(unsigned seen)
{
    for (uint64_t deadline = kj_now() + SPIN_NANOSECONDS; kj_now() < deadline;) {
        for (int i = 0; i < 64; i++) {
            if (atomic_load(&pool.round) != seen)
                return;
            relax();
        }
    }
    pthread_mutex_lock(&pool.lock);
    atomic_fetch_add(&pool.sleepers, 1);
    while (atomic_load(&pool.round) == seen)
        pthread_cond_wait(&pool.wake, &pool.lock);
    atomic_fetch_sub(&pool.sleepers, 1);
    pthread_mutex_unlock(&pool.lock);
}

static void *serve(void *range)
{
    uint32_t worker = (uint32_t)((size_t)((char *)range - (char *)pool.ranges) / sizeof pool.ranges[0]);
    for (;;) {
        unsigned round = atomic_load(&pool.round);
        if (round % 2) {
            atomic_fetch_add(&pool.inside, 1);
            if (atomic_load(&pool.round) == round && worker < pool.threads)
                take_tasks(worker);
            atomic_fetch_sub(&pool.inside, 1);
        }
        await_round(round);
    }
    return NULL;
}

static void forget_workers(void)
{
    pthread_mutex_init(&pool.lock, NULL);
    pthread_cond_init(&pool.wake, NULL);
    pool.started = 0;
    pool.round = pool.inside = pool.sleepers = 0;
    pool.busy = false;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_workers);
}

/* If the system refuses a thread, the others take its range. */
static void start_workers(uint32_t threads)
{
    /* Signals are the host's business, so none is delivered to our threads. */
    sigset_t all, saved;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    for (pthread_t thread; pool.started + 1 < threads; pool.started++) {
        if (pthread_create(&thread, NULL, serve, &pool.ranges[pool.started + 1]) != 0)
            break;
        pthread_setname_np(thread, "ketjit");
        pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
}

void kj_parallel(uint32_t threads, uint64_t count, kj_task task, void *context)
{
    threads = (uint32_t)KJ_MIN(KJ_MIN(threads, KJ_MAX_THREADS), count);
    if (threads < 2 || atomic_exchange(&pool.busy, true)) {
        for (uint64_t index = 0; index < count; index++)
            task(context, index, 0);
        return;
    }
    if (pool.started + 1 < threads)
        start_workers(threads);
    pool.task = task;
    pool.context = context;
    pool.threads = threads;
    for (uint64_t worker = 0, first = 0; worker < threads; worker++) {
        atomic_store_explicit(&pool.ranges[worker].next, first, memory_order_relaxed);
        pool.ranges[worker].end = first += count / threads + (worker < count % threads);
    }
    atomic_fetch_add(&pool.round, 1);
    if (atomic_load(&pool.sleepers)) {
        pthread_mutex_lock(&pool.lock);
        pthread_cond_broadcast(&pool.wake);
        pthread_mutex_unlock(&pool.lock);
    }
    take_tasks(0);
    atomic_fetch_add(&pool.round, 1);
    for (unsigned spins = 0; atomic_load(&pool.inside); spins++) {
        if (spins < 4096)
            relax();
        else
            sched_yield();
    }
    atomic_store(&pool.busy, false);
}

uint32_t kj_default_threads(void)
{
    static atomic_uint known;
    if (!known) {
        const char *text = getenv("KETJIT_THREADS");
        long threads = text ? strtol(text, NULL, 10) : 0;
        if (threads < 1) {
            cpu_set_t cores;
            threads = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : KJ_MAX_THREADS;
            /* More threads than the quota are only throttled. */
            threads = (long)fmax(fmin((double)threads, ceil(kj_cgroup_cores(""))), 1);
        }
        known = (unsigned)KJ_MIN(threads, KJ_MAX_THREADS);
    }
    return known;
}
