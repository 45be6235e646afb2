/* A driver may fork to run its own compiler, as PoCL does, and a fork waits for LLVM. So the driver is never
 * called from within a task of kj_with_llvm. */
#include "backends/gpu/kernels.h"

#include <pthread.h>
#include <string.h>

#include "backends/cpu/compiler.h"

/* Past this many, those that no slot holds are unloaded, the oldest first. */
enum { MAX_KERNELS = 512 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static KJ_ARRAY(kj_gpu_kernel *) kernels;

typedef struct request {
    kj_gpu_target target;
    kj_gpu_source source;
    kj_usage *usage;
    kj_error **error;
    kj_digest key;
    char name[sizeof "kj_" + KJ_DIGEST_HEX_BYTES];
    kj_text code;
    kj_gpu_kernel *found;
    kj_status status;
} request;

static kj_status make_key(const kj_llvm *llvm, void *context, kj_error **error)
{
    (void)llvm;
    request *r = context;
    kj_text bytes = {0};
    kj_text_append(&bytes, kj_llvm_identity()->bytes.items, kj_llvm_identity()->bytes.count);
    kj_text_format(&bytes, "%s %d", kj_gpu_device.processor, r->source.kind);
    kj_text_append(&bytes, (const char *)&r->target, sizeof r->target);
    if (r->source.stage)
        kj_text_append(&bytes, (const char *)r->source.stage, r->source.stage->bytes);
    r->key = kj_hash(bytes.bytes.items, bytes.bytes.count);
    bool failed = bytes.failed;
    kj_text_release(&bytes);
    return failed ? kj_out_of_memory(error) : KJ_OK;
}

static void evict(void)
{
    size_t kept = 0;
    for (size_t i = 0; i < kernels.count; i++) {
        kj_gpu_kernel *kernel = kernels.items[i];
        if (kernel->holders || kept + kernels.count - i < MAX_KERNELS) {
            kernels.items[kept++] = kernel;
            continue;
        }
        kj_gpu_device.unload(kernel->module, kernel->function);
        kj_free(kernel);
    }
    kernels.count = kept;
}

static kj_status generate(const kj_llvm *llvm, void *context, kj_error **error)
{
    request *r = context;
    kj_code_kind kind = r->target.language == KJ_PTX ? KJ_CODE_ASSEMBLY : KJ_CODE_OBJECT;
    kj_text_release(&r->code);
    return llvm->generate_gpu(&(kj_gpu_request){r->target, kj_gpu_device.processor, &r->source, 1, kind},
                              &r->code, error);
}

static kj_status load_or_compile(request *r, kj_gpu_kernel *kernel, kj_error **error)
{
    kj_digest_hex(r->key, r->name + strlen(r->name));
    r->source.name = r->name;
    bool loaded = kj_gpu_host->load(r->key, &r->code) &&
                  kj_gpu_device.load(&r->code, r->name, &kernel->module, &kernel->function, NULL) == KJ_OK;
    if (!loaded) {
        KJ_TRY(kj_with_llvm(generate, r, error));
        KJ_TRY(kj_gpu_device.load(&r->code, r->name, &kernel->module, &kernel->function, error));
        kj_gpu_host->store(r->key, r->code.bytes.items, r->code.bytes.count);
    }
    kj_gpu_host->count_kernels(r->usage, !loaded, loaded);
    return KJ_OK;
}

static kj_status find_kernel(request *r, kj_error **error)
{
    if (!KJ_RESERVE(kernels, 1))
        return kj_out_of_memory(error);
    for (size_t i = 0; !r->found && i < kernels.count; i++)
        if (memcmp(&kernels.items[i]->key, &r->key, sizeof r->key) == 0)
            r->found = kernels.items[i];
    if (!r->found) {
        evict();
        kj_gpu_kernel *kernel = kj_allocate(1, sizeof *kernel);
        if (!kernel)
            return kj_out_of_memory(error);
        kernel->key = r->key;
        kj_status status = load_or_compile(r, kernel, error);
        if (status != KJ_OK) {
            kj_free(kernel);
            return status;
        }
        r->found = kernels.items[kernels.count++] = kernel;
    }
    r->found->holders++;
    return KJ_OK;
}

static void *serve(void *argument)
{
    request *r = argument;
    pthread_mutex_lock(&lock);
    r->status = find_kernel(r, r->error);
    pthread_mutex_unlock(&lock);
    kj_text_release(&r->code);
    return NULL;
}

kj_status kj_gpu_fill_slot(kj_gpu_slot *slot, kj_gpu_kind kind, bool single, const kj_gpu_stage *stage,
                           kj_usage *usage, kj_error **error)
{
    if (*slot)
        return KJ_OK;
    request r = {kj_gpu_device.targets[single], {"", kind, stage}, usage, error, .name = "kj_"};
    uint64_t started = kj_now();
    kj_status status = kj_with_llvm(make_key, &r, error);
    if (status == KJ_OK)
        status = kj_on_large_stack(serve, &r, error);
    if (status == KJ_OK)
        status = r.status;
    usage->compile += kj_now() - started;
    /* Another thread may have got here first, with the same kernel. */
    if (status == KJ_OK && atomic_exchange(slot, r.found))
        r.found->holders--;
    return status;
}

void kj_gpu_empty_slot(kj_gpu_slot *slot)
{
    kj_gpu_kernel *kernel = atomic_exchange(slot, NULL);
    if (kernel)
        kernel->holders--;
}

kj_status kj_gpu_shared_kernel(kj_gpu_kind kind, bool single, kj_usage *usage, kj_gpu_kernel **kernel,
                               kj_error **error)
{
    static kj_gpu_slot slots[KJ_GPU_KINDS][2];
    single &= kind != KJ_GPU_ADD && kind != KJ_GPU_DESCEND; /* these see only sums */
    KJ_TRY(kj_gpu_fill_slot(&slots[kind][single], kind, single, NULL, usage, error));
    *kernel = slots[kind][single];
    return KJ_OK;
}
