/* The list of kernels is touched only within tasks of kj_with_llvm, which never overlap. That also gives the
 * driver's compiler a stack that is large enough. */
#include "backends/gpu/kernels.h"

#include <string.h>

#include "backends/cpu/compiler.h"

/* Past this many, those that no slot holds are unloaded, the oldest first. */
enum { MAX_KERNELS = 512 };

static KJ_ARRAY(kj_gpu_kernel *) kernels;

typedef struct request {
    kj_gpu_target target;
    kj_gpu_source source;
    kj_usage *usage;
    kj_gpu_kernel *found;
} request;

static bool make_key(const request *r, kj_digest *key)
{
    kj_text bytes = {0};
    kj_text_append(&bytes, kj_llvm_identity()->bytes.items, kj_llvm_identity()->bytes.count);
    kj_text_format(&bytes, "%s %d", kj_gpu_device.processor, r->source.kind);
    kj_text_append(&bytes, (const char *)&r->target, sizeof r->target);
    if (r->source.stage)
        kj_text_append(&bytes, (const char *)r->source.stage, r->source.stage->bytes);
    *key = kj_hash(bytes.bytes.items, bytes.bytes.count);
    bool failed = bytes.failed;
    kj_text_release(&bytes);
    return !failed;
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

static kj_status load_or_compile(const kj_llvm *llvm, const request *r, kj_gpu_kernel *kernel,
                                 kj_error **error)
{
    char name[sizeof "kj_" + KJ_DIGEST_HEX_BYTES] = "kj_";
    kj_digest_hex(kernel->key, name + strlen(name));
    kj_gpu_source source = {name, r->source.kind, r->source.stage};
    kj_text code = {0};
    bool loaded = kj_gpu_host->load(kernel->key, &code) &&
                  kj_gpu_device.load(&code, name, &kernel->module, &kernel->function, NULL) == KJ_OK;
    kj_status status = KJ_OK;
    if (!loaded) {
        kj_code_kind kind = r->target.language == KJ_PTX ? KJ_CODE_ASSEMBLY : KJ_CODE_OBJECT;
        kj_text_release(&code);
        status = llvm->generate_gpu(&(kj_gpu_request){r->target, kj_gpu_device.processor, &source, 1, kind},
                                    &code, error);
        if (status == KJ_OK)
            status = kj_gpu_device.load(&code, name, &kernel->module, &kernel->function, error);
        if (status == KJ_OK)
            kj_gpu_host->store(kernel->key, code.bytes.items, code.bytes.count);
    }
    if (status == KJ_OK)
        kj_gpu_host->count_kernels(r->usage, !loaded, loaded);
    kj_text_release(&code);
    return status;
}

static kj_status find_kernel(const kj_llvm *llvm, void *context, kj_error **error)
{
    request *r = context;
    kj_digest key;
    if (!make_key(r, &key) || !KJ_RESERVE(kernels, 1))
        return kj_out_of_memory(error);
    for (size_t i = 0; !r->found && i < kernels.count; i++)
        if (memcmp(&kernels.items[i]->key, &key, sizeof key) == 0)
            r->found = kernels.items[i];
    if (!r->found) {
        evict();
        kj_gpu_kernel *kernel = kj_allocate(1, sizeof *kernel);
        if (!kernel)
            return kj_out_of_memory(error);
        kernel->key = key;
        kj_status status = load_or_compile(llvm, r, kernel, error);
        if (status != KJ_OK) {
            kj_free(kernel);
            return status;
        }
        r->found = kernels.items[kernels.count++] = kernel;
    }
    r->found->holders++;
    return KJ_OK;
}

kj_status kj_gpu_fill_slot(kj_gpu_slot *slot, kj_gpu_kind kind, bool single, const kj_gpu_stage *stage,
                           kj_usage *usage, kj_error **error)
{
    if (*slot)
        return KJ_OK;
    request r = {kj_gpu_device.targets[single], {"", kind, stage}, usage, NULL};
    uint64_t started = kj_now();
    kj_status status = kj_with_llvm(find_kernel, &r, error);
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
