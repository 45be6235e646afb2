#include "backends/jit/llvm_loader.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { STACK_BYTES = 8 << 20, MODULE_BYTES = 64 << 20, WORKING_BYTES = 128 << 20 };

#define CANNOT_LOAD "the kernel compiler cannot be loaded: "

const kj_host *kj_jit_host;
_Atomic(const kj_llvm *) kj_loaded_llvm;
static _Atomic uint64_t known_build;
static atomic_bool exiting;

/* LLVM's static destructors must not run beside a task. They run after this, as they were registered before.
 */
static void close_door(void)
{
    kj_jit_host->lock_compiler();
    exiting = true;
    kj_jit_host->unlock_compiler();
}

/* The module lies beside the backend. */
static kj_status inspect_module(char path[PATH_MAX], kj_error **error)
{
    Dl_info own;
    if (!dladdr(&kj_jit_host, &own) || !strrchr(own.dli_fname, '/'))
        return kj_fail(error, KJ_FAILED, CANNOT_LOAD "the backend cannot find its own folder");
    snprintf(path, PATH_MAX, "%.*s/ketjit-llvm.so", (int)(strrchr(own.dli_fname, '/') - own.dli_fname),
             own.dli_fname);
    uint64_t build, earlier = 0;
    const char *fault = kj_jit_host->inspect_library(path, &build);
    if (!fault && build && !atomic_compare_exchange_strong(&known_build, &earlier, build) && earlier != build)
        fault = "was replaced while the process ran";
    return fault ? kj_fail(error, KJ_FAILED, CANNOT_LOAD "%s %s", path, fault) : KJ_OK;
}

kj_status kj_llvm_build(uint64_t *build, kj_error **error)
{
    char path[PATH_MAX];
    if (!known_build)
        KJ_TRY(inspect_module(path, error));
    *build = known_build;
    return KJ_OK;
}

static kj_status load(kj_error **error)
{
    char path[PATH_MAX];
    KJ_TRY(inspect_module(path, error));
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const kj_llvm *llvm = library ? dlsym(library, "kj_llvm_module") : NULL;
    if (!llvm)
        return kj_fail(error, KJ_FAILED, CANNOT_LOAD "%s", dlerror());
    if (strcmp(llvm->version, PACKAGE_VERSION) != 0)
        return kj_fail(error, KJ_FAILED, "%s belongs to ketjit %s, but this is " PACKAGE_VERSION, path,
                       llvm->version);
    kj_loaded_llvm = llvm;
    return KJ_OK;
}

typedef struct errand {
    kj_llvm_task task;
    void *context;
    kj_error **error;
    kj_status status;
} errand;

static void *run_errand(void *argument)
{
    errand *e = argument;
    e->status = e->task(e->context, e->error);
    return NULL;
}

static kj_status enter_llvm(void *context, kj_error **error)
{
    static unsigned errands;
    const errand *e = context;
    if (!kj_loaded_llvm)
        KJ_TRY(load(error));
    /* LLVM registers more destructors as it first uses things, so ours is registered again, ever more rarely.
     */
    bool registers = !(errands & (errands - 1));
    if (!errands++)
        atexit(close_door);
    kj_status status = e->task(e->context, error);
    if (registers)
        atexit(close_door);
    return status;
}

/* LLVM ends the process if an allocation fails, so it is entered only with room to spare. */
static bool has_room(void)
{
    size_t bytes = STACK_BYTES + WORKING_BYTES + (kj_loaded_llvm ? 0 : MODULE_BYTES);
    void *probe = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return probe != MAP_FAILED && munmap(probe, bytes) == 0;
}

kj_status kj_on_large_stack(kj_llvm_task task, void *context, kj_error **error)
{
    errand e = {task, context, error, KJ_OK};
    pthread_attr_t attributes;
    pthread_t thread;
    int failure = pthread_attr_init(&attributes);
    if (!failure) {
        sigset_t all, saved;
        sigfillset(&all);
        pthread_attr_setstacksize(&attributes, STACK_BYTES);
        pthread_sigmask(SIG_SETMASK, &all, &saved);
        failure = pthread_create(&thread, &attributes, run_errand, &e);
        pthread_sigmask(SIG_SETMASK, &saved, NULL);
        pthread_attr_destroy(&attributes);
    }
    failure = failure ? failure : pthread_join(thread, NULL);
    if (failure)
        return kj_fail(error, KJ_TOO_LARGE, "the kernel compiler's thread cannot start: %s",
                       strerror(failure));
    return e.status;
}

kj_status kj_with_llvm(kj_llvm_task task, void *context, kj_error **error)
{
    if (!has_room())
        return kj_fail(error, KJ_TOO_LARGE,
                       "too little memory is left to compile kernels; specialize=never does without them");
    kj_jit_host->lock_compiler();
    kj_status status = exiting ? kj_fail(error, KJ_FAILED, "the process is exiting")
                               : kj_on_large_stack(enter_llvm, &(errand){task, .context = context}, error);
    kj_jit_host->unlock_compiler();
    return status;
}

kj_status kj_generate_code(void *request, kj_error **error)
{
    return kj_loaded_llvm->generate(request, error);
}

void kj_report_fallback(const kj_error *reason)
{
    if (!exiting)
        kj_jit_host->warn_of_fallback(kj_error_message(reason));
}
