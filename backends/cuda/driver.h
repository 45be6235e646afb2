/* The part of CUDA's driver API that we call, so that no toolkit is needed to build. Each function returns 0
 * or an error's code. The tests check all of this against cuda.h. */
#ifndef KJ_BACKENDS_CUDA_DRIVER_H
#define KJ_BACKENDS_CUDA_DRIVER_H

#include <stddef.h>

typedef unsigned long long kj_cuda_pointer;
typedef struct CUctx_st kj_cuda_context;
typedef struct CUmod_st kj_cuda_module;
typedef struct CUfunc_st kj_cuda_function;
typedef struct CUstream_st kj_cuda_stream;

/* An `unsigned` is often one of the driver's enumerations. */
#define KJ_CUDA_FUNCTIONS(EACH) \
    EACH(cuInit, (unsigned flags)) \
    EACH(cuGetErrorString, (unsigned code, const char **text)) \
    EACH(cuDeviceGetCount, (int *count)) \
    EACH(cuDeviceGet, (int *device, int number)) \
    EACH(cuDeviceGetName, (char *name, int bytes, int device)) \
    EACH(cuDeviceGetAttribute, (int *value, unsigned attribute, int device)) \
    EACH(cuDevicePrimaryCtxRetain, (kj_cuda_context * *context, int device)) \
    EACH(cuCtxPushCurrent_v2, (kj_cuda_context * context)) \
    EACH(cuCtxPopCurrent_v2, (kj_cuda_context * *context)) \
    EACH(cuMemGetInfo_v2, (size_t *available, size_t *total)) \
    EACH(cuMemAlloc_v2, (kj_cuda_pointer * memory, size_t bytes)) \
    EACH(cuMemAllocHost_v2, (void **memory, size_t bytes)) \
    EACH(cuMemFree_v2, (kj_cuda_pointer memory)) \
    EACH(cuMemcpyAsync, (kj_cuda_pointer to, kj_cuda_pointer from, size_t bytes, kj_cuda_stream *stream)) \
    EACH(cuPointerGetAttributes, \
         (unsigned count, unsigned *attributes, void **values, kj_cuda_pointer memory)) \
    EACH(cuStreamSynchronize, (kj_cuda_stream * stream)) \
    EACH(cuModuleLoadDataEx, \
         (kj_cuda_module * *module, const void *image, unsigned count, unsigned *options, void **values)) \
    EACH(cuModuleGetFunction, (kj_cuda_function * *function, kj_cuda_module * module, const char *name)) \
    EACH(cuFuncSetAttribute, (kj_cuda_function * function, unsigned attribute, int value)) \
    EACH(cuModuleUnload, (kj_cuda_module * module)) \
    EACH(cuLaunchKernel, (kj_cuda_function * function, unsigned blocks_x, unsigned blocks_y, \
                          unsigned blocks_z, unsigned threads_x, unsigned threads_y, unsigned threads_z, \
                          unsigned shared_bytes, kj_cuda_stream *stream, void **arguments, void **extra))

#define KJ_CUDA_CONSTANTS(EACH) \
    EACH(CUDA_ERROR_OUT_OF_MEMORY, 2) \
    EACH(CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 41) \
    EACH(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
    EACH(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
    EACH(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97) \
    EACH(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8) \
    EACH(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2) \
    EACH(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9) \
    EACH(CU_MEMORYTYPE_DEVICE, 2) \
    EACH(CU_JIT_ERROR_LOG_BUFFER, 5) \
    EACH(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6)

#define KJ_CUDA_CONSTANT(name, value) KJ_##name = value,
enum { KJ_CUDA_CONSTANTS(KJ_CUDA_CONSTANT) };

#endif
