/* A backend's kernels, found by their source: in memory, then on disk, then by compiling. */
#ifndef KJ_BACKENDS_JIT_KERNEL_CACHE_H
#define KJ_BACKENDS_JIT_KERNEL_CACHE_H

#include "backends/jit/llvm_loader.h"
#include "execute/execute.h"
#include "support/lru.h"

typedef struct kj_loaded_kernel {
    kj_shared shared;
    void *module; /* what must be unloaded */
    union {
        kj_kernel function; /* on the processor */
        void *handle;       /* on a GPU */
    };
} kj_loaded_kernel;

/* A kernel's source is bytes that only its backend reads. They must say all that the code depends on, apart
 * from the build of ketjit-llvm.so, since they are its key. */
typedef struct kj_kernel_cache {
    kj_lru loaded; /* it must keep what is held; kj_jit_start sets its lock */
    /* Runs tasks one at a time, each on a large stack. The next three are called only within one. */
    kj_status (*serialize)(kj_llvm_task task, void *context, kj_error **error);
    kj_status (*generate)(const void *source, const char *name, kj_text *code, kj_error **error);
    kj_status (*load)(const kj_text *code, const char *name, kj_loaded_kernel *kernel, kj_error **error);
    void (*unload)(kj_shared *kernel); /* and frees it */
    bool for_host;                     /* the code is for this processor, and LLVM is loaded within a task */
} kj_kernel_cache;

/* Both of these release the source, which may have run out of memory. */

/* Loads nothing, not even LLVM. */
kj_status kj_kernel_is_on_disk(kj_text *source, bool *found, kj_error **error);
/* Puts a reference in the slot, which another thread may be filling too. `entry` may be NULL; otherwise it
 * gets the function, before the slot is filled. */
typedef _Atomic(kj_loaded_kernel *) kj_loaded_slot;
kj_status kj_kernel_acquire(kj_kernel_cache *cache, kj_text *source, kj_usage *usage, kj_loaded_slot *slot,
                            kj_kernel_slot *entry, kj_error **error);

#endif
