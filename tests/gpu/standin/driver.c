/* A stand-in for libcuda.so.1 that interprets PTX. It is for tests only, and is never installed.
 *
 * Work is done by the call that asks for it, whatever its stream. That call returns any fault, and
 * cuGetErrorString then describes it. */
#include "backends/cuda/driver.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/gpu/standin/device.h"

#define DECLARE(name, parameters) __attribute__((visibility("default"))) unsigned name parameters;
KJ_CUDA_FUNCTIONS(DECLARE)

enum { INVALID_VALUE = 1, NOT_INITIALIZED = 3, INVALID_CONTEXT = 201, INVALID_PTX = 218 };
enum { NOT_FOUND = 500, LAUNCH_FAILED = 719, UNKNOWN = 999 };

controls standin = {.memory_bytes = (uint64_t)1 << 31};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local char message[256];
static _Thread_local unsigned contexts; /* on this thread's stack */
static _Atomic bool started;

bool report(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return false;
}

static unsigned fail(unsigned code, const char *reason)
{
    report("%s", reason);
    return code;
}

static unsigned begin(bool needs_context)
{
    pthread_mutex_lock(&lock);
    if (++standin.calls == standin.failing_call)
        return fail(UNKNOWN, "a planted failure");
    if (!started)
        return fail(NOT_INITIALIZED, "cuInit has not been called");
    return needs_context && !contexts ? fail(INVALID_CONTEXT, "the thread has no context") : 0;
}

static unsigned end(unsigned code)
{
    pthread_mutex_unlock(&lock);
    return code;
}

/* Runs the statements under the lock, unless the call fails first. They may set `failure`. */
#define SERVE(needs_context, ...) \
    unsigned failure = begin(needs_context); \
    if (!failure) { \
        __VA_ARGS__; \
    } \
    return end(failure)

/* A driver may run a helper program as it starts, and as it compiles. */
static void run_helper(void)
{
    pid_t child = fork();
    if (!child)
        _exit(0);
    waitpid(child, NULL, 0);
}

unsigned cuInit(unsigned flags)
{
    run_helper();
    started = true;
    SERVE(false, failure = flags ? fail(INVALID_VALUE, "the flags must be 0") : 0);
}

unsigned cuGetErrorString(unsigned code, const char **text)
{
    *text = code ? message : "no error";
    return 0;
}

unsigned cuDeviceGetCount(int *count)
{
    SERVE(false, *count = 1);
}

unsigned cuDeviceGet(int *device, int number)
{
    SERVE(false, *device = 0, failure = number ? fail(INVALID_VALUE, "there is one device") : 0);
}

unsigned cuDeviceGetName(char *name, int bytes, int device)
{
    SERVE(false, snprintf(name, (size_t)bytes, "Stand-in %d", device));
}

unsigned cuDeviceGetAttribute(int *value, unsigned attribute, int device)
{
    switch (attribute) {
    case KJ_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = 8; break;
    case KJ_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = 0; break;
    case KJ_CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING: *value = 1; break;
    case KJ_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *value = MAX_ASKED_SHARED_BYTES; break;
    default: return fail(INVALID_VALUE, "unknown attribute");
    }
    SERVE(false, failure = device ? fail(INVALID_VALUE, "there is one device") : 0);
}

unsigned cuDevicePrimaryCtxRetain(kj_cuda_context **context, int device)
{
    SERVE(false, *context = device ? NULL : (kj_cuda_context *)&standin);
}

unsigned cuCtxPushCurrent_v2(kj_cuda_context *context)
{
    bool valid = context == (kj_cuda_context *)&standin;
    SERVE(false, contexts += valid, failure = valid ? 0 : fail(INVALID_CONTEXT, "no such context"));
}

unsigned cuCtxPopCurrent_v2(kj_cuda_context **context)
{
    unsigned failure = begin(true);
    contexts -= contexts > 0;
    *context = (kj_cuda_context *)&standin;
    return end(failure);
}

unsigned cuMemGetInfo_v2(size_t *available, size_t *total)
{
    SERVE(true, *total = standin.memory_bytes, *available = *total - standin.allocated_bytes);
}

static unsigned allocate(kj_cuda_pointer *memory, size_t bytes)
{
    if (!bytes)
        return fail(INVALID_VALUE, "an allocation cannot be empty");
    const allocation *made = allocate_memory(bytes);
    if (!made)
        return fail(KJ_CUDA_ERROR_OUT_OF_MEMORY, "out of memory");
    *memory = made->address;
    return 0;
}

unsigned cuMemAlloc_v2(kj_cuda_pointer *memory, size_t bytes)
{
    SERVE(true, failure = allocate(memory, bytes));
}

unsigned cuMemAllocHost_v2(void **memory, size_t bytes)
{
    SERVE(true, *memory = pin_memory(bytes),
          failure = *memory ? 0 : fail(KJ_CUDA_ERROR_OUT_OF_MEMORY, "out of memory"));
}

unsigned cuMemFree_v2(kj_cuda_pointer memory)
{
    SERVE(true, failure = free_memory(memory) ? 0 : INVALID_VALUE);
}

static void note_stream(const kj_cuda_stream *stream)
{
    standin.stray_work += (uintptr_t)stream != standin.stream;
    standin.unfinished++;
}

unsigned cuMemcpyAsync(kj_cuda_pointer to, kj_cuda_pointer from, size_t bytes, kj_cuda_stream *stream)
{
    SERVE(true, note_stream(stream), failure = copy_memory(to, from, bytes) ? 0 : INVALID_VALUE);
}

/* Both attributes are 0 for memory that the driver does not know. */
static unsigned describe(unsigned count, const unsigned *attributes, void **values, kj_cuda_pointer memory)
{
    for (unsigned i = 0; i < count; i++) {
        bool kind = attributes[i] == KJ_CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
        if (!kind && attributes[i] != KJ_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
            return fail(INVALID_VALUE, "unknown attribute");
        *(unsigned *)values[i] = kind && find_memory(memory) ? KJ_CU_MEMORYTYPE_DEVICE : 0;
    }
    return 0;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the signature is CUDA's. */
unsigned cuPointerGetAttributes(unsigned count, unsigned *attributes, void **values, kj_cuda_pointer memory)
{
    SERVE(false, failure = describe(count, attributes, values, memory));
}

unsigned cuStreamSynchronize(kj_cuda_stream *stream)
{
    SERVE(true, note_stream(stream), standin.synchronisations++, standin.unfinished = 0);
}

static unsigned load(kj_cuda_module **loaded, const char *text)
{
    module *m = calloc(1, sizeof *m);
    if (!m)
        return fail(KJ_CUDA_ERROR_OUT_OF_MEMORY, "out of memory");
    if (parse_module(text, m)) {
        *loaded = (kj_cuda_module *)m;
        return 0;
    }
    release_module(m);
    free(m);
    return INVALID_PTX;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the signature is CUDA's. */
unsigned cuModuleLoadDataEx(kj_cuda_module **loaded, const void *image, unsigned count, unsigned *options,
                            void **values)
{
    (void)count, (void)options, (void)values;
    run_helper();
    SERVE(true, failure = load(loaded, image));
}

static unsigned find_function(kj_cuda_function **function, module *m, const char *name)
{
    for (size_t i = 0; i < m->kernels.count; i++) {
        *function = (kj_cuda_function *)&m->kernels.items[i];
        if (strcmp(m->kernels.items[i].name, name) == 0)
            return 0;
    }
    return fail(NOT_FOUND, "the module has no such kernel");
}

unsigned cuModuleGetFunction(kj_cuda_function **function, kj_cuda_module *loaded, const char *name)
{
    SERVE(true, failure = find_function(function, (module *)loaded, name));
}

unsigned cuFuncSetAttribute(kj_cuda_function *function, unsigned attribute, int value)
{
    kernel *k = (kernel *)function;
    if (attribute != KJ_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
        return fail(INVALID_VALUE, "unknown attribute");
    if (value < 0 || (uint64_t)value + k->static_bytes > MAX_ASKED_SHARED_BYTES)
        return fail(INVALID_VALUE, "too much shared memory");
    SERVE(true, k->most_dynamic_bytes = (uint32_t)value);
}

unsigned cuModuleUnload(kj_cuda_module *loaded)
{
    SERVE(true, release_module((module *)loaded), free(loaded));
}

unsigned cuLaunchKernel(kj_cuda_function *function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,
                        unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned shared_bytes,
                        kj_cuda_stream *stream, void **arguments, void **extra)
{
    kernel *k = (kernel *)function;
    if (!blocks_x || blocks_x > INT32_MAX || !threads_x || threads_x > k->most_threads ||
        threads_x > MAX_THREADS)
        return fail(INVALID_VALUE, "the launch has too many blocks or threads, or none");
    if (blocks_y != 1 || blocks_z != 1 || threads_y != 1 || threads_z != 1 || extra)
        return fail(INVALID_VALUE, "the stand-in has one dimension");
    if (shared_bytes > k->most_dynamic_bytes)
        return fail(INVALID_VALUE, "the launch has more shared memory than its kernel asked for");
    SERVE(true, note_stream(stream), standin.launches++,
          failure = standin.only_counts || run_kernel(k, blocks_x, threads_x, shared_bytes, arguments)
                        ? 0
                        : LAUNCH_FAILED);
}
