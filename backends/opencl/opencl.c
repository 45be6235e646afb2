/* The opencl backend: the GPU kernels as SPIR-V, on one queue that runs them in order. */
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "backends/gpu/device.h"
#include "backends/gpu/lower.h"
#include "backends/opencl/runtime.h"

enum {
    MAX_PLATFORMS = 16,
    MAX_DEVICES = 64,
    THREADS = 1 << KJ_PLAIN_THREAD_BITS,
    LEAST_LOCAL_BYTES = 1 << 15
};

#define FIELD(result, name, parameters) result(*name) parameters;
static struct {
    KJ_OPENCL_FUNCTIONS(FIELD)
} cl;

typedef struct facts {
    char name[128], languages[1024];
    uint64_t type, doubles, local_bytes, memory_bytes, buffer_bytes;
    size_t threads;
    uint32_t address_bits;
} facts;

static kj_cl_device device;
static facts known;
static kj_cl_context context;
static kj_cl_queue queue;
static _Atomic uint64_t allocated_bytes;
/* A kernel's arguments are part of it, so threads take turns to launch. */
static pthread_mutex_t launching = PTHREAD_MUTEX_INITIALIZER;

static kj_status check(const char *function, int32_t code, kj_error **error)
{
    bool memory = code == KJ_CL_MEM_OBJECT_ALLOCATION_FAILURE || code == KJ_CL_OUT_OF_HOST_MEMORY ||
                  code == KJ_CL_INVALID_BUFFER_SIZE;
    return code ? kj_fail(error, memory ? KJ_TOO_LARGE : KJ_FAILED, "OpenCL %s in %s (error %d)",
                          memory ? "ran out of memory" : "failed", function, code)
                : KJ_OK;
}

#define CALL(function, ...) check(#function, cl.function(__VA_ARGS__), error)

/* OpenCL cannot say what other processes use. */
static kj_status find_room(double *bytes, kj_error **error)
{
    (void)error;
    *bytes = fmin((double)known.buffer_bytes, fmax((double)known.memory_bytes - (double)allocated_bytes, 0));
    return KJ_OK;
}

static kj_status allocate(uint64_t bytes, void **memory, kj_error **error)
{
    int32_t code;
    *memory = cl.clCreateBuffer(context, KJ_CL_MEM_READ_WRITE, bytes, NULL, &code);
    allocated_bytes += code ? 0 : bytes;
    return check("clCreateBuffer", code, error);
}

static void release(void *memory)
{
    size_t bytes;
    if (cl.clGetMemObjectInfo(memory, KJ_CL_MEM_SIZE, sizeof bytes, &bytes, NULL) == 0)
        allocated_bytes -= bytes;
    cl.clReleaseMemObject(memory);
}

static kj_status write_memory(void *stream, kj_address to, const void *from, uint64_t bytes, kj_error **error)
{
    (void)stream;
    return CALL(clEnqueueWriteBuffer, queue, to.memory, true, to.offset, bytes, from, 0, NULL, NULL);
}

static kj_status read_memory(void *stream, void *to, kj_address from, uint64_t bytes, kj_error **error)
{
    (void)stream;
    return CALL(clEnqueueReadBuffer, queue, from.memory, true, from.offset, bytes, to, 0, NULL, NULL);
}

static kj_status copy(void *stream, kj_address to, kj_address from, uint64_t bytes, kj_error **error)
{
    (void)stream;
    return CALL(clEnqueueCopyBuffer, queue, from.memory, to.memory, from.offset, to.offset, bytes, 0, NULL,
                NULL);
}

static kj_status finish(void *stream, kj_error **error)
{
    (void)stream;
    return CALL(clFinish, queue);
}

static kj_status build(kj_cl_program program, kj_error **error)
{
    int32_t code = cl.clBuildProgram(program, 1, &device, "", NULL, NULL);
    size_t bytes = 0;
    if (!code || cl.clGetProgramBuildInfo(program, device, KJ_CL_PROGRAM_BUILD_LOG, 0, NULL, &bytes) != 0)
        return check("clBuildProgram", code, error);
    char *log = kj_allocate(bytes + 1, 1);
    if (log)
        cl.clGetProgramBuildInfo(program, device, KJ_CL_PROGRAM_BUILD_LOG, bytes, log, NULL);
    kj_error_set(error, KJ_FAILED, "OpenCL refused a kernel (error %d): %.1000s", code, log ? log : "");
    kj_free(log);
    return KJ_FAILED;
}

static kj_status load(const kj_text *code, const char *name, void **module, void **kernel, kj_error **error)
{
    int32_t failure;
    *module = cl.clCreateProgramWithIL(context, code->bytes.items, code->bytes.count, &failure);
    KJ_TRY(check("clCreateProgramWithIL", failure, error));
    kj_status status = build(*module, error);
    if (status == KJ_OK) {
        *kernel = cl.clCreateKernel(*module, name, &failure);
        status = check("clCreateKernel", failure, error);
    }
    if (status != KJ_OK)
        cl.clReleaseProgram(*module);
    return status;
}

static void unload(void *module, void *kernel)
{
    cl.clReleaseKernel(kernel);
    cl.clReleaseProgram(module);
}

static kj_status launch_locked(kj_cl_kernel kernel, size_t items, size_t threads,
                               const kj_gpu_arguments *arguments, kj_error **error)
{
    for (uint32_t i = 0; i < KJ_GPU_POINTERS; i++) {
        const kj_address *address = &arguments->pointers[i];
        KJ_TRY(CALL(clSetKernelArg, kernel, i, sizeof(kj_cl_memory), (const void *)&address->memory));
        KJ_TRY(CALL(clSetKernelArg, kernel, KJ_GPU_POINTERS + i, sizeof address->offset, &address->offset));
    }
    for (uint32_t i = 0; i < KJ_GPU_NUMBERS; i++)
        KJ_TRY(
            CALL(clSetKernelArg, kernel, 2 * KJ_GPU_POINTERS + i, sizeof(uint64_t), &arguments->numbers[i]));
    KJ_TRY(CALL(clEnqueueNDRangeKernel, queue, kernel, 1, NULL, &items, &threads, 0, NULL, NULL));
    return CALL(clFlush, queue);
}

static kj_status launch(void *stream, void *kernel, kj_grid grid, const kj_gpu_arguments *arguments,
                        kj_error **error)
{
    (void)stream;
    pthread_mutex_lock(&launching);
    kj_status status = launch_locked(kernel, grid.blocks << grid.thread_bits, (size_t)1 << grid.thread_bits,
                                     arguments, error);
    pthread_mutex_unlock(&launching);
    return status;
}

/* What a device cannot say stays zero. Returns what it lacks, or NULL. */
static const char *examine(kj_cl_device which, facts *f)
{
    *f = (facts){0};
    cl.clGetDeviceInfo(which, KJ_CL_DEVICE_NAME, sizeof f->name - 1, f->name, NULL);
    cl.clGetDeviceInfo(which, KJ_CL_DEVICE_IL_VERSION, sizeof f->languages - 1, f->languages, NULL);
    cl.clGetDeviceInfo(which, KJ_CL_DEVICE_TYPE, sizeof f->type, &f->type, NULL);
    cl.clGetDeviceInfo(which, KJ_CL_DEVICE_DOUBLE_FP_CONFIG, sizeof f->doubles, &f->doubles, NULL);
    cl.clGetDeviceInfo(which, KJ_CL_DEVICE_LOCAL_MEM_SIZE, sizeof f->local_bytes, &f->local_bytes, NULL);
    cl.clGetDeviceInfo(which, KJ_CL_DEVICE_GLOBAL_MEM_SIZE, sizeof f->memory_bytes, &f->memory_bytes, NULL);
    cl.clGetDeviceInfo(which, KJ_CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof f->buffer_bytes, &f->buffer_bytes,
                       NULL);
    cl.clGetDeviceInfo(which, KJ_CL_DEVICE_MAX_WORK_GROUP_SIZE, sizeof f->threads, &f->threads, NULL);
    cl.clGetDeviceInfo(which, KJ_CL_DEVICE_ADDRESS_BITS, sizeof f->address_bits, &f->address_bits, NULL);
    return !strstr(f->languages, "SPIR-V")      ? "SPIR-V"
           : f->address_bits != 64              ? "64-bit addresses"
           : f->threads < THREADS               ? "work-groups of 256"
           : f->local_bytes < LEAST_LOCAL_BYTES ? "32 KiB of local memory"
                                                : NULL;
}

static uint32_t list_devices(kj_cl_device *devices)
{
    kj_cl_platform platforms[MAX_PLATFORMS];
    uint32_t platform_count = 0, count = 0;
    if (cl.clGetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count) != 0)
        return 0;
    for (uint32_t i = 0; i < platform_count && i < MAX_PLATFORMS && count < MAX_DEVICES; i++) {
        uint32_t found = 0;
        uint64_t types = KJ_CL_DEVICE_TYPE_CPU | KJ_CL_DEVICE_TYPE_GPU | KJ_CL_DEVICE_TYPE_ACCELERATOR;
        if (cl.clGetDeviceIDs(platforms[i], types, MAX_DEVICES - count, devices + count, &found) == 0)
            count += found;
    }
    return count < MAX_DEVICES ? count : MAX_DEVICES;
}

/* By default, the first device that can run the kernels: one with doubles if possible, and of those a GPU. */
static kj_status find_device(kj_error **error)
{
    kj_cl_device devices[MAX_DEVICES];
    uint32_t count = list_devices(devices), best = 0, best_rank = 0;
    if (!count)
        return kj_fail(error, KJ_UNSUPPORTED, "OpenCL finds no device");
    for (uint32_t i = 0; i < count; i++) {
        uint32_t rank = examine(devices[i], &known)
                            ? 0
                            : (known.doubles ? 3U : 1U) + !!(known.type & KJ_CL_DEVICE_TYPE_GPU);
        best = rank > best_rank ? i : best;
        best_rank = rank > best_rank ? rank : best_rank;
    }
    KJ_TRY(kj_choose_device(count, best, &best, error));
    device = devices[best];
    const char *lack = examine(device, &known);
    return lack ? kj_fail(error, KJ_UNSUPPORTED, "the OpenCL device %s lacks %s", known.name, lack) : KJ_OK;
}

static kj_gpu_target find_target(bool single)
{
    /* The threads of a sum meet in local memory, beside the tile. */
    return (kj_gpu_target){KJ_SPIRV, single,
                           kj_gpu_tile_qubits(single, known.local_bytes - THREADS * sizeof(double), THREADS)};
}

static kj_status open_device(kj_device *made, kj_error **error)
{
#define SYMBOL(result, name, parameters) {#name, (void *)&cl.name},
    static const kj_symbol symbols[] = {KJ_OPENCL_FUNCTIONS(SYMBOL)};
    static char description[224];
    KJ_TRY(kj_open_library("libOpenCL.so.1", "OpenCL's loader", symbols, KJ_LENGTH(symbols), error));
    KJ_TRY(find_device(error));
    int32_t code;
    context = cl.clCreateContext(NULL, 1, &device, NULL, NULL, &code);
    KJ_TRY(check("clCreateContext", code, error));
    queue = cl.clCreateCommandQueueWithProperties(context, device, NULL, &code);
    if (code)
        cl.clReleaseContext(context);
    KJ_TRY(check("clCreateCommandQueueWithProperties", code, error));
    snprintf(description, sizeof description, "%s%s, with SPIR-V from LLVM " KJ_LLVM_VERSION, known.name,
             known.doubles ? "" : " (single precision only)");
    *made = (kj_device){description,
                        "",
                        {find_target(false), find_target(true)},
                        find_room,
                        allocate,
                        release,
                        NULL,
                        write_memory,
                        read_memory,
                        copy,
                        finish,
                        load,
                        unload,
                        launch,
                        NULL,
                        .lacks_doubles = !known.doubles};
    return KJ_OK;
}

kj_status kj_native_entry(const kj_host *runtime, const kj_native **backend, kj_error **error)
{
    return kj_gpu_enter(runtime, open_device, backend, error);
}
