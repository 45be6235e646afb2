/* The one interface between the runtime and a backend. None of it is stable.
 *
 * A native backend is a module that exports kj_native_entry. It sees the IR itself, takes a whole batch as
 * one job, and owns any state that the caller does not ask for. A plugin that is written against the stable
 * ketjit/backend.h is wrapped in one, by runtime/plugins/adapter.c. */
#ifndef KJ_BACKENDS_NATIVE_H
#define KJ_BACKENDS_NATIVE_H

#include "backends/ranks.h"
#include "backends/states.h"
#include "ir/ir.h"
#include "ketjit/backend.h"
#include "passes/settings.h"
#include "support/hash.h"

struct kj_fragment {
    kj_ir ir; /* optimised, and without numbers; it has no measurement or classical op */
    kj_settings settings;
    uint32_t flags; /* KJ_GIVEN and KJ_KEEP */
    kj_absence absent;
};

/* What one program has spent. Times are in nanoseconds, and `compile` includes the two after it.
 * `total` grows when a call of the API ends, and never during one: tiering counts calls by it. */
typedef struct kj_usage {
    _Atomic uint64_t kernels_compiled, kernels_loaded;
    _Atomic uint64_t total, compile, optimize, plan;
} kj_usage;

struct kj_job {
    const kj_fragment *fragment;
    kj_work work; /* no rows means: do what can be done ahead of a run */
    kj_usage *usage;
    /* `work.states` is an allocation of the backend's store, and not host memory. The initial states are in
     * host memory all the same, unless they are that very pointer: then the rows start from what they hold.
     */
    bool held;
    kj_summation *summation; /* or NULL */
};

/* Of one run; the fields are statistics of ketjit.h. */
typedef struct kj_cost {
    double passes, kernels, arithmetic, traffic_bytes, state_bytes, rank_bytes, exchange_bytes, launches;
} kj_cost;

typedef struct kj_emission {
    const char *kind;
    const char *target, *cpu;   /* empty for this machine's */
    struct kj_freezer *freezer; /* if not NULL, it takes the plan and kernels for a batch of `rows` */
    uint64_t rows;
} kj_emission;

typedef struct kj_native kj_native;
struct kj_native {
    const char *version; /* must be the runtime's own */
    const char *description;
    /* Optional. For a listing of the backends, it tries what may be broken. It appends to the description, or
     * says why the backend cannot run. */
    kj_status (*examine)(kj_text *findings, kj_error **error);
    bool as_written; /* no pass may run on its fragments */
    /* May rewrite the fragment, and then borrows it until `release`. The fragment has the count of its
     * numbers, but not their values. After a failure there is nothing to release. */
    kj_status (*compile)(const kj_native *self, kj_fragment *fragment, void **compiled, kj_error **error);
    kj_status (*run)(void *compiled, kj_job *job, kj_error **error);
    void (*release)(void *compiled);
    /* Both are NULL for a public plugin, which has no plans. */
    kj_status (*emit)(void *compiled, const kj_emission *emission, kj_text *text, kj_error **error);
    kj_status (*cost)(void *compiled, kj_cost *cost, kj_error **error);
    const kj_store *store; /* never NULL */
    /* NULL unless ranks divide each state. The store is then checked by the runtime, and allocates shards. */
    kj_status (*join)(const char *communicator, kj_group **group, kj_error **error);
};

typedef struct kj_host {
    kj_services services; /* all that a public plugin gets */
    void *(**reallocate)(void *memory, size_t bytes);
    kj_budget **(**thread_budget)(void);
    /* The disk cache. A load appends to `bytes`; any trouble is a miss. */
    bool (*load)(kj_digest key, kj_text *bytes);
    void (*store)(kj_digest key, const void *data, size_t bytes);
    /* For the process's counters. */
    void (*count_kernels)(kj_usage *usage, uint64_t compiled, uint64_t loaded);
    const kj_store *host_store;
    /* For a backend that is built on another. Not from within kj_native_entry. */
    kj_status (*find_backend)(const char *name, const kj_native **backend, kj_error **error);
    /* Held while LLVM runs, since every backend shares the one copy of it. A fork waits for it. */
    void (*lock_compiler)(void), (*unlock_compiler)(void);
    /* Held briefly, and never while another is taken. A fork waits for it too. */
    void (*lock_caches)(void), (*unlock_caches)(void);
    /* Whether the disk cache may have any entry, and whether it has a file for this one, sound or not. */
    bool (*has_entries)(void);
    bool (*contains)(kj_digest key);
    /* As kj_inspect_library. */
    const char *(*inspect_library)(const char *path, uint64_t *build);
    /* Says on stderr that kernels are being interpreted, and why. Only the first in a process does anything.
     */
    void (*warn_of_fallback)(const char *reason);
} kj_host;

/* As kj_backend_entry. */
KJ_API kj_status kj_native_entry(const kj_host *host, const kj_native **backend, kj_error **error);

#endif
