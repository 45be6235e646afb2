#include "backends/cpu/compiler.h"

#include <dlfcn.h>
#include <elf.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { STACK_BYTES = 8 << 20, MODULE_BYTES = 64 << 20, WORKING_BYTES = 128 << 20 };

static const kj_host *host;
static _Atomic(const kj_llvm *) module;
static kj_text identity;
static bool exiting;

void kj_compiler_start(const kj_host *runtime)
{
    host = runtime;
}

/* LLVM's static destructors must not run beside a task. They run after this, as they were registered before.
 */
static void close_door(void)
{
    host->lock_compiler();
    exiting = true;
    host->unlock_compiler();
}

static int append_notes(struct dl_phdr_info *library, size_t size, void *path)
{
    (void)size;
    if (strcmp(library->dlpi_name, path) != 0)
        return 0;
    for (const ElfW(Phdr) *header = library->dlpi_phdr; header < library->dlpi_phdr + library->dlpi_phnum;
         header++) {
        const char *notes;
        memcpy((void *)&notes, &(ElfW(Addr)){library->dlpi_addr + header->p_vaddr}, sizeof notes);
        if (header->p_type == PT_NOTE)
            kj_text_append(&identity, notes, header->p_memsz);
    }
    return 1;
}

static kj_status open_module(char *path, kj_error **error)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const kj_llvm *llvm = library ? dlsym(library, "kj_llvm_module") : NULL;
    if (!llvm)
        return kj_fail(error, KJ_FAILED, "the kernel compiler cannot be loaded: %s", dlerror());
    if (strcmp(llvm->version, PACKAGE_VERSION) != 0)
        return kj_fail(error, KJ_FAILED, "%s belongs to ketjit %s, but this is " PACKAGE_VERSION, path,
                       llvm->version);
    /* The notes hold the linker's hash of the module. */
    kj_text_release(&identity);
    llvm->identify(&identity);
    dl_iterate_phdr(append_notes, path);
    if (identity.failed)
        return kj_out_of_memory(error);
    module = llvm;
    return KJ_OK;
}

static kj_status load(kj_error **error)
{
    Dl_info own;
    if (!dladdr(&exiting, &own) || !strrchr(own.dli_fname, '/'))
        return kj_fail(error, KJ_FAILED, "the backend cannot find its own folder");
    kj_text path = {0};
    kj_text_format(&path, "%.*s/ketjit-llvm.so", (int)(strrchr(own.dli_fname, '/') - own.dli_fname),
                   own.dli_fname);
    kj_status status = path.failed ? kj_out_of_memory(error) : open_module(path.bytes.items, error);
    kj_text_release(&path);
    return status;
}

typedef struct errand {
    kj_llvm_task task;
    void *context;
    kj_error **error;
    kj_status status;
} errand;

static void *run_errand(void *argument)
{
    static unsigned errands;
    errand *e = argument;
    e->status = module ? KJ_OK : load(e->error);
    if (e->status != KJ_OK)
        return NULL;
    /* LLVM registers more destructors as it first uses things, so ours is registered again, ever more rarely.
     */
    bool registers = !(errands & (errands - 1));
    if (!errands++)
        atexit(close_door);
    e->status = e->task(module, e->context, e->error);
    if (registers)
        atexit(close_door);
    return NULL;
}

static int run_on_thread(void *(*function)(void *), void *argument)
{
    pthread_attr_t attributes;
    int failure = pthread_attr_init(&attributes);
    if (failure)
        return failure;
    sigset_t all, saved;
    pthread_t thread;
    sigfillset(&all);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    failure = pthread_create(&thread, &attributes, function, argument);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    pthread_attr_destroy(&attributes);
    return failure ? failure : pthread_join(thread, NULL);
}

/* LLVM ends the process if an allocation fails, so it is entered only with room to spare. */
static bool has_room(void)
{
    size_t bytes = STACK_BYTES + WORKING_BYTES + (module ? 0 : MODULE_BYTES);
    void *probe = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return probe != MAP_FAILED && munmap(probe, bytes) == 0;
}

kj_status kj_on_large_stack(void *(*function)(void *), void *argument, kj_error **error)
{
    int failure = run_on_thread(function, argument);
    return failure
               ? kj_fail(error, KJ_FAILED, "the kernel compiler's thread cannot start: %s", strerror(failure))
               : KJ_OK;
}

kj_status kj_with_llvm(kj_llvm_task task, void *context, kj_error **error)
{
    if (!has_room())
        return kj_fail(error, KJ_TOO_LARGE,
                       "too little memory is left to compile kernels; set specialize to auto or never");
    errand e = {task, context, error, KJ_OK};
    host->lock_compiler();
    kj_status status = exiting ? kj_fail(error, KJ_FAILED, "the process is exiting")
                               : kj_on_large_stack(run_errand, &e, error);
    host->unlock_compiler();
    return status == KJ_OK ? e.status : status;
}

bool kj_llvm_is_loaded(void)
{
    return module != NULL;
}

const kj_text *kj_llvm_identity(void)
{
    return &identity;
}
