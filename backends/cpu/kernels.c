/* The list of kernels is touched only within tasks of kj_with_llvm, which never overlap. */
#include "backends/cpu/kernels.h"

#include <string.h>

#include "backends/cpu/compiler.h"

/* Past this many, those that no plan holds are unloaded, the least recently wanted first. */
enum { MAX_KERNELS = 1024 };

struct kj_loaded_kernel {
    kj_digest key;
    kj_kernel function;
    void *handle;
    atomic_size_t holders;
};

static KJ_ARRAY(kj_loaded_kernel *) kernels;

typedef struct request {
    const kj_host *host;
    kj_layout layout;
    kj_kernel_source source;
    kj_usage *usage;
    kj_loaded_kernel *found;
} request;

static bool make_key(const request *r, kj_digest *key)
{
    kj_text bytes = {0};
    kj_text_append(&bytes, kj_llvm_identity()->bytes.items, kj_llvm_identity()->bytes.count);
    kj_text_append(&bytes, (const char *)&r->layout, sizeof r->layout);
    kj_text_append(&bytes, (const char *)&r->source.shape, sizeof r->source.shape);
    kj_text_append(&bytes, (const char *)r->source.forms, r->source.shape.form_count * sizeof(kj_form));
    *key = kj_hash(bytes.bytes.items, bytes.bytes.count);
    bool failed = bytes.failed;
    kj_text_release(&bytes);
    return !failed;
}

static kj_loaded_kernel *remove_kernel(size_t index)
{
    kj_loaded_kernel *kernel = kernels.items[index];
    memmove((void *)&kernels.items[index], (void *)&kernels.items[index + 1],
            (--kernels.count - index) * sizeof kernel);
    return kernel;
}

static void evict(const kj_llvm *llvm)
{
    for (size_t i = 0; i < kernels.count && kernels.count >= MAX_KERNELS;) {
        if (kernels.items[i]->holders) {
            i++;
            continue;
        }
        llvm->unlink(kernels.items[i]->handle);
        kj_free(remove_kernel(i));
    }
}

static kj_status load_or_compile(const kj_llvm *llvm, request *r, kj_loaded_kernel *kernel, kj_error **error)
{
    char name[sizeof "kj_" + KJ_DIGEST_HEX_BYTES] = "kj_";
    kj_digest_hex(kernel->key, name + strlen(name));
    kj_kernel_source source = {name, r->source.shape, r->source.forms};
    kj_text object = {0};
    bool loaded = r->host->load(kernel->key, &object) &&
                  llvm->link(&object, name, &kernel->function, &kernel->handle, NULL) == KJ_OK;
    kj_status status = KJ_OK;
    if (!loaded) {
        kj_text_release(&object);
        status =
            llvm->generate(&(kj_code_request){"", "", r->layout, &source, 1, KJ_CODE_OBJECT}, &object, error);
        if (status == KJ_OK)
            status = llvm->link(&object, name, &kernel->function, &kernel->handle, error);
        if (status == KJ_OK)
            r->host->store(kernel->key, object.bytes.items, object.bytes.count);
    }
    if (status == KJ_OK)
        r->host->count_kernels(r->usage, !loaded, loaded);
    kj_text_release(&object);
    return status;
}

static kj_status find_kernel(const kj_llvm *llvm, void *context, kj_error **error)
{
    request *r = context;
    kj_digest key;
    if (!make_key(r, &key) || !KJ_RESERVE(kernels, 1))
        return kj_out_of_memory(error);
    for (size_t i = kernels.count; !r->found && i--;)
        if (memcmp(&kernels.items[i]->key, &key, sizeof key) == 0)
            r->found = remove_kernel(i);
    if (!r->found) {
        evict(llvm);
        kj_loaded_kernel *kernel = kj_allocate(1, sizeof *kernel);
        if (!kernel)
            return kj_out_of_memory(error);
        kernel->key = key;
        kj_status status = load_or_compile(llvm, r, kernel, error);
        if (status != KJ_OK) {
            kj_free(kernel);
            return status;
        }
        r->found = kernel;
    }
    r->found->holders++;
    kernels.items[kernels.count++] = r->found;
    return KJ_OK;
}

kj_status kj_kernel_acquire(const kj_host *host, const kj_plan *plan, uint32_t shape, kj_usage *usage,
                            kj_loaded_kernel **loaded, kj_kernel *kernel, kj_error **error)
{
    request r = {host, plan->layout, {"", plan->shapes.items[shape], NULL}, usage, NULL};
    r.source.forms = plan->forms.items + r.source.shape.first_form;
    /* Neither of these shapes the code. */
    r.source.shape.first_form = r.layout.rows_in_lanes = 0;
    KJ_TRY(kj_with_llvm(find_kernel, &r, error));
    *loaded = r.found;
    *kernel = r.found->function;
    return KJ_OK;
}

void kj_kernel_release(kj_loaded_kernel *loaded)
{
    if (loaded)
        loaded->holders--;
}
