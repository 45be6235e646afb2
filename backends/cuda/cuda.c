/* The cuda backend. It works in the device's primary context, which the CUDA runtime uses too, so a
 * framework's memory and streams are valid here. Each function leaves the thread's own context as it found
 * it. */
#include <stdio.h>
#include <string.h>

#include "backends/cuda/driver.h"
#include "backends/gpu/device.h"
#include "backends/gpu/listing.h"

enum { OLDEST_CAPABILITY = 60, AMPLITUDE_ALIGNMENT = 16, LOG_BYTES = 1024, UNASKED_SHARED_BYTES = 48 << 10 };

#define FIELD(name, parameters) unsigned(*name) parameters;
static struct {
    KJ_CUDA_FUNCTIONS(FIELD)
} driver;

static int ordinal;
static _Atomic(kj_cuda_context *) context; /* NULL until there is work, since a context takes much memory */

static kj_status check(const char *function, unsigned code, kj_error **error)
{
    const char *text = NULL;
    if (!code)
        return KJ_OK;
    if (driver.cuGetErrorString(code, &text) != 0 || !text)
        text = "an unknown error";
    return kj_fail(error, code == KJ_CUDA_ERROR_OUT_OF_MEMORY ? KJ_TOO_LARGE : KJ_FAILED,
                   "the CUDA driver failed in %s: %s (error %u)", function, text, code);
}

#define CALL(function, ...) check(#function, driver.function(__VA_ARGS__), error)

static kj_status enter(kj_error **error)
{
    kj_cuda_context *primary = context;
    /* Threads that race here get the same context, and it is never released. */
    if (!primary) {
        int device;
        KJ_TRY(CALL(cuDeviceGet, &device, ordinal));
        KJ_TRY(CALL(cuDevicePrimaryCtxRetain, &primary, device));
        context = primary;
    }
    return CALL(cuCtxPushCurrent_v2, primary);
}

static kj_status leave(kj_status status, kj_error **error)
{
    kj_cuda_context *popped;
    unsigned code = driver.cuCtxPopCurrent_v2(&popped);
    return status == KJ_OK ? check("cuCtxPopCurrent_v2", code, error) : status;
}

static kj_cuda_pointer pointer_to(kj_address address)
{
    return (uintptr_t)address.memory + address.offset;
}

static kj_status find_room(double *bytes, kj_error **error)
{
    size_t available = 0, total;
    KJ_TRY(enter(error));
    KJ_TRY(leave(CALL(cuMemGetInfo_v2, &available, &total), error));
    *bytes = (double)available;
    return KJ_OK;
}

static void release(void *memory)
{
    if (enter(NULL) == KJ_OK)
        leave(check("cuMemFree_v2", driver.cuMemFree_v2((uintptr_t)memory), NULL), NULL);
}

static kj_status allocate(uint64_t bytes, void **memory, kj_error **error)
{
    kj_cuda_pointer pointer = 0;
    KJ_TRY(enter(error));
    KJ_TRY(leave(CALL(cuMemAlloc_v2, &pointer, bytes), error));
    memcpy((void *)memory, &pointer, sizeof *memory);
    return KJ_OK;
}

static kj_status pin(uint64_t bytes, void **memory, kj_error **error)
{
    KJ_TRY(enter(error));
    return leave(CALL(cuMemAllocHost_v2, memory, bytes), error);
}

static kj_status locate(const void *memory, bool *inside, kj_error **error)
{
    unsigned attributes[] = {KJ_CU_POINTER_ATTRIBUTE_MEMORY_TYPE, KJ_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL},
             type = 0;
    int owner = 0;
    KJ_TRY(enter(error));
    KJ_TRY(leave(CALL(cuPointerGetAttributes, 2, attributes, (void *[]){&type, &owner}, (uintptr_t)memory),
                 error));
    *inside = type == KJ_CU_MEMORYTYPE_DEVICE;
    if (*inside && owner != ordinal)
        return kj_fail(error, KJ_INVALID,
                       "the states are on GPU %d, but ketjit uses GPU %d. Set KETJIT_DEVICE=%d", owner,
                       ordinal, owner);
    if (*inside && (uintptr_t)memory % AMPLITUDE_ALIGNMENT)
        return kj_fail(error, KJ_INVALID, "states on a GPU must be aligned to %d bytes", AMPLITUDE_ALIGNMENT);
    return KJ_OK;
}

static kj_status finish(void *stream, kj_error **error)
{
    KJ_TRY(enter(error));
    return leave(CALL(cuStreamSynchronize, stream), error);
}

/* The host and the device share one space of addresses, so the driver sees which way a copy goes. */
static kj_status copy(void *stream, kj_address to, kj_address from, uint64_t bytes, kj_error **error)
{
    KJ_TRY(enter(error));
    return leave(CALL(cuMemcpyAsync, pointer_to(to), pointer_to(from), bytes, stream), error);
}

static kj_status write_memory(void *stream, kj_address to, const void *from, uint64_t bytes, kj_error **error)
{
    return copy(stream, to, (kj_address){(void *)from, 0}, bytes, error);
}

static kj_status read_memory(void *stream, void *to, kj_address from, uint64_t bytes, kj_error **error)
{
    KJ_TRY(copy(stream, (kj_address){to, 0}, from, bytes, error));
    return finish(stream, error);
}

static kj_status load(const kj_text *code, const char *name, void **module, void **kernel, kj_error **error)
{
    char log[LOG_BYTES] = "";
    unsigned options[] = {KJ_CU_JIT_ERROR_LOG_BUFFER, KJ_CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[2] = {log};
    memcpy((void *)&values[1], &(uintptr_t){sizeof log - 1}, sizeof values[1]);

    kj_cuda_module *loaded = NULL;
    kj_cuda_function *function = NULL;
    KJ_TRY(enter(error));
    unsigned failure = driver.cuModuleLoadDataEx(&loaded, kj_text_data(code), 2, options, values);
    kj_status status =
        failure && *log
            ? kj_fail(error, KJ_FAILED, "the CUDA driver refused a kernel (error %u): %s", failure, log)
            : check("cuModuleLoadDataEx", failure, error);
    if (status == KJ_OK) {
        status = CALL(cuModuleGetFunction, &function, loaded, name);
        int tile_bytes = 16 << kj_gpu_device.targets[0].tile_qubits;
        if (status == KJ_OK && tile_bytes > UNASKED_SHARED_BYTES)
            status = CALL(cuFuncSetAttribute, function, KJ_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                          tile_bytes);
        if (status != KJ_OK)
            driver.cuModuleUnload(loaded);
    }
    *module = loaded;
    *kernel = function;
    return leave(status, error);
}

static void unload(void *module, void *kernel)
{
    (void)kernel;
    if (enter(NULL) == KJ_OK)
        leave(check("cuModuleUnload", driver.cuModuleUnload(module), NULL), NULL);
}

static kj_status launch(void *stream, void *kernel, kj_grid grid, const kj_gpu_arguments *arguments,
                        kj_error **error)
{
    kj_gpu_arguments own = *arguments;
    void *places[2 * KJ_GPU_POINTERS + KJ_GPU_NUMBERS];
    for (size_t i = 0; i < KJ_GPU_POINTERS; i++) {
        places[i] = (void *)&own.pointers[i].memory;
        places[KJ_GPU_POINTERS + i] = &own.pointers[i].offset;
    }
    for (size_t i = 0; i < KJ_GPU_NUMBERS; i++)
        places[2 * KJ_GPU_POINTERS + i] = &own.numbers[i];
    KJ_TRY(enter(error));
    return leave(CALL(cuLaunchKernel, kernel, (unsigned)grid.blocks, 1, 1, 1U << grid.thread_bits, 1, 1,
                      grid.tile_bytes, stream, places, NULL),
                 error);
}

static kj_status open_device(kj_device *made, kj_error **error)
{
#define SYMBOL(name, parameters) {#name, (void *)&driver.name},
    static const kj_symbol symbols[] = {KJ_CUDA_FUNCTIONS(SYMBOL)};
    KJ_TRY(kj_open_library("libcuda.so.1", "NVIDIA's driver", symbols, KJ_LENGTH(symbols), error));
    unsigned failure = driver.cuInit(0);
    const char *reason = "an unknown error";
    if (failure) {
        driver.cuGetErrorString(failure, &reason);
        return kj_fail(error, KJ_UNSUPPORTED, "NVIDIA's driver cannot start: %s (error %u)",
                       reason ? reason : "", failure);
    }
    int count;
    uint32_t chosen;
    KJ_TRY(CALL(cuDeviceGetCount, &count));
    if (count < 1)
        return kj_fail(error, KJ_UNSUPPORTED, "NVIDIA's driver finds no GPU");
    KJ_TRY(kj_choose_device((uint32_t)count, 0, &chosen, error));
    ordinal = (int)chosen;

    static char description[192];
    char name[96] = "";
    int device, major, minor, unified, shared;
    KJ_TRY(CALL(cuDeviceGet, &device, ordinal));
    KJ_TRY(CALL(cuDeviceGetName, name, sizeof name - 1, device));
    KJ_TRY(CALL(cuDeviceGetAttribute, &major, KJ_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
    KJ_TRY(CALL(cuDeviceGetAttribute, &minor, KJ_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device));
    KJ_TRY(CALL(cuDeviceGetAttribute, &unified, KJ_CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, device));
    KJ_TRY(CALL(cuDeviceGetAttribute, &shared, KJ_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
                device));
    int capability = 10 * major + minor;
    if (capability < OLDEST_CAPABILITY || !unified)
        return kj_fail(error, KJ_UNSUPPORTED,
                       "a GPU needs compute capability 6.0 and unified addressing, but %s has %d.%d %s it",
                       name, major, minor, unified ? "with" : "without");
    /* The driver compiles PTX for any later GPU. Nothing that we use is newer, and older PTX suits more
     * drivers. */
    const char *processor = capability >= 80   ? "sm_80"
                            : capability >= 75 ? "sm_75"
                            : capability >= 70 ? "sm_70"
                                               : "sm_60";
    snprintf(description, sizeof description,
             "%s (compute capability %d.%d), with PTX from LLVM " KJ_LLVM_VERSION, name, major, minor);
    *made = (kj_device){description,
                        processor,
                        {kj_nvidia_target(false, (uint32_t)shared), kj_nvidia_target(true, (uint32_t)shared)},
                        find_room,
                        allocate,
                        release,
                        locate,
                        write_memory,
                        read_memory,
                        copy,
                        finish,
                        load,
                        unload,
                        launch,
                        pin,
                        .lacks_doubles = false};
    return KJ_OK;
}

kj_status kj_native_entry(const kj_host *runtime, const kj_native **backend, kj_error **error)
{
    return kj_gpu_enter(runtime, open_device, backend, error);
}
