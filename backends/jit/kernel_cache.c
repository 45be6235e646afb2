/* A hit in memory takes only the lock of the caches. A miss is served within the backend's `serialize`, so no
 * kernel is loaded twice. The cache evicts none that a plan holds, so kernels are unloaded only there too. */
#include "backends/jit/kernel_cache.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct kernel_request {
    kj_kernel_cache *cache;
    const void *source;
    kj_digest key;
    kj_usage *usage;
    kj_shared *found;
} kernel_request;

static kj_status make_key(kj_text *source, kj_digest *key, kj_error **error)
{
    uint64_t build;
    KJ_TRY(kj_llvm_build(&build, error));
    kj_text_append(source, (const char *)&build, sizeof build);
    if (source->failed)
        return kj_out_of_memory(error);
    *key = kj_hash(source->bytes.items, source->bytes.count);
    return KJ_OK;
}

kj_status kj_kernel_is_on_disk(kj_text *source, bool *found, kj_error **error)
{
    kj_digest key;
    kj_status status = make_key(source, &key, error);
    *found = status == KJ_OK && kj_jit_host->contains(key);
    kj_text_release(source);
    return status;
}

/* A key is made without LLVM, so it cannot tell every processor from every other. The name does: code for
 * other features has no function of this name, so it fails to load, and is replaced. */
static kj_status load_or_compile(const kernel_request *request, kj_loaded_kernel *kernel, kj_error **error)
{
    const kj_kernel_cache *cache = request->cache;
    char hex[KJ_DIGEST_HEX_BYTES], name[2 * KJ_DIGEST_HEX_BYTES];
    kj_digest_hex(request->key, hex);
    snprintf(name, sizeof name, "kj_%s_%" PRIx64, hex,
             cache->for_host ? kj_loaded_llvm->identify_processor() : 0);
    kj_text code = {0};
    bool loaded = kj_jit_host->load(request->key, &code) && cache->load(&code, name, kernel, NULL) == KJ_OK;
    kj_status status = KJ_OK;
    if (!loaded) {
        kj_text_release(&code);
        status = cache->generate(request->source, name, &code, error);
        if (status == KJ_OK)
            status = cache->load(&code, name, kernel, error);
        if (status == KJ_OK)
            kj_jit_host->store(request->key, code.bytes.items, code.bytes.count);
    }
    if (status == KJ_OK)
        kj_jit_host->count_kernels(request->usage, !loaded, loaded);
    kj_text_release(&code);
    return status;
}

static kj_status serve_miss(void *context, kj_error **error)
{
    kernel_request *request = context;
    request->found = kj_lru_find(&request->cache->loaded, request->key);
    if (request->found)
        return KJ_OK;
    kj_loaded_kernel *kernel = kj_allocate(1, sizeof *kernel);
    if (!kernel)
        return kj_out_of_memory(error);
    kj_status status = load_or_compile(request, kernel, error);
    if (status != KJ_OK) {
        kj_free(kernel);
        return status;
    }
    kernel->shared = (kj_shared){1, 0, request->cache->unload};
    if (!kj_lru_add(&request->cache->loaded, request->key, &kernel->shared)) {
        kj_shared_release(&kernel->shared);
        return kj_out_of_memory(error);
    }
    request->found = &kernel->shared;
    return KJ_OK;
}

kj_status kj_kernel_acquire(kj_kernel_cache *cache, kj_text *source, kj_usage *usage, kj_loaded_slot *slot,
                            kj_kernel_slot *entry, kj_error **error)
{
    uint64_t started = kj_now();
    kernel_request request = {cache, .usage = usage};
    kj_status status = make_key(source, &request.key, error);
    request.source = source->bytes.items;
    if (status == KJ_OK)
        request.found = kj_lru_find(&cache->loaded, request.key);
    if (status == KJ_OK && !request.found)
        status = cache->serialize(serve_miss, &request, error);
    kj_loaded_kernel *kernel = (kj_loaded_kernel *)request.found;
    if (kernel && entry)
        *entry = kernel->function;
    if (kernel)
        kj_shared_release((kj_shared *)atomic_exchange(slot, kernel));
    kj_text_release(source);
    usage->compile += kj_now() - started;
    return status;
}
