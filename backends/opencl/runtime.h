/* The part of OpenCL's API that we call, so that no headers are needed to build. The tests check all of this
 * against CL/cl.h. */
#ifndef KJ_BACKENDS_OPENCL_RUNTIME_H
#define KJ_BACKENDS_OPENCL_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): the tags are OpenCL's own. */
typedef struct _cl_platform_id *kj_cl_platform;
typedef struct _cl_device_id *kj_cl_device;
typedef struct _cl_context *kj_cl_context;
typedef struct _cl_command_queue *kj_cl_queue;
typedef struct _cl_mem *kj_cl_memory;
typedef struct _cl_program *kj_cl_program;
typedef struct _cl_kernel *kj_cl_kernel;
typedef struct _cl_event *kj_cl_event;
/* NOLINTEND(bugprone-reserved-identifier) */

#define KJ_CL_EVENTS uint32_t, const kj_cl_event *, kj_cl_event *

#define KJ_OPENCL_FUNCTIONS(EACH) \
    EACH(int32_t, clGetPlatformIDs, (uint32_t, kj_cl_platform *, uint32_t *)) \
    EACH(int32_t, clGetDeviceIDs, (kj_cl_platform, uint64_t, uint32_t, kj_cl_device *, uint32_t *)) \
    EACH(int32_t, clGetDeviceInfo, (kj_cl_device, uint32_t, size_t, void *, size_t *)) \
    EACH(kj_cl_context, clCreateContext, \
         (const intptr_t *, uint32_t, const kj_cl_device *, \
          void (*)(const char *, const void *, size_t, void *), void *, int32_t *)) \
    EACH(int32_t, clReleaseContext, (kj_cl_context)) \
    EACH(kj_cl_queue, clCreateCommandQueueWithProperties, \
         (kj_cl_context, kj_cl_device, const uint64_t *, int32_t *)) \
    EACH(kj_cl_memory, clCreateBuffer, (kj_cl_context, uint64_t, size_t, void *, int32_t *)) \
    EACH(int32_t, clReleaseMemObject, (kj_cl_memory)) \
    EACH(int32_t, clGetMemObjectInfo, (kj_cl_memory, uint32_t, size_t, void *, size_t *)) \
    EACH(int32_t, clEnqueueWriteBuffer, \
         (kj_cl_queue, kj_cl_memory, uint32_t, size_t, size_t, const void *, KJ_CL_EVENTS)) \
    EACH(int32_t, clEnqueueReadBuffer, \
         (kj_cl_queue, kj_cl_memory, uint32_t, size_t, size_t, void *, KJ_CL_EVENTS)) \
    EACH(int32_t, clEnqueueCopyBuffer, \
         (kj_cl_queue, kj_cl_memory, kj_cl_memory, size_t, size_t, size_t, KJ_CL_EVENTS)) \
    EACH(int32_t, clFlush, (kj_cl_queue)) \
    EACH(int32_t, clFinish, (kj_cl_queue)) \
    EACH(kj_cl_program, clCreateProgramWithIL, (kj_cl_context, const void *, size_t, int32_t *)) \
    EACH(int32_t, clBuildProgram, \
         (kj_cl_program, uint32_t, const kj_cl_device *, const char *, void (*)(kj_cl_program, void *), \
          void *)) \
    EACH(int32_t, clGetProgramBuildInfo, (kj_cl_program, kj_cl_device, uint32_t, size_t, void *, size_t *)) \
    EACH(int32_t, clReleaseProgram, (kj_cl_program)) \
    EACH(kj_cl_kernel, clCreateKernel, (kj_cl_program, const char *, int32_t *)) \
    EACH(int32_t, clReleaseKernel, (kj_cl_kernel)) \
    EACH(int32_t, clSetKernelArg, (kj_cl_kernel, uint32_t, size_t, const void *)) \
    EACH( \
        int32_t, clEnqueueNDRangeKernel, \
        (kj_cl_queue, kj_cl_kernel, uint32_t, const size_t *, const size_t *, const size_t *, KJ_CL_EVENTS))

#define KJ_OPENCL_CONSTANTS(EACH) \
    EACH(CL_MEM_OBJECT_ALLOCATION_FAILURE, -4) \
    EACH(CL_OUT_OF_HOST_MEMORY, -6) \
    EACH(CL_INVALID_BUFFER_SIZE, -61) \
    EACH(CL_DEVICE_TYPE_CPU, 2) \
    EACH(CL_DEVICE_TYPE_GPU, 4) \
    EACH(CL_DEVICE_TYPE_ACCELERATOR, 8) \
    EACH(CL_DEVICE_TYPE, 0x1000) \
    EACH(CL_DEVICE_MAX_WORK_GROUP_SIZE, 0x1004) \
    EACH(CL_DEVICE_ADDRESS_BITS, 0x100D) \
    EACH(CL_DEVICE_MAX_MEM_ALLOC_SIZE, 0x1010) \
    EACH(CL_DEVICE_GLOBAL_MEM_SIZE, 0x101F) \
    EACH(CL_DEVICE_LOCAL_MEM_SIZE, 0x1023) \
    EACH(CL_DEVICE_NAME, 0x102B) \
    EACH(CL_DEVICE_DOUBLE_FP_CONFIG, 0x1032) \
    EACH(CL_DEVICE_IL_VERSION, 0x105B) \
    EACH(CL_MEM_READ_WRITE, 1) \
    EACH(CL_MEM_SIZE, 0x1102) \
    EACH(CL_PROGRAM_BUILD_LOG, 0x1183)

#define KJ_OPENCL_CONSTANT(name, value) KJ_##name = value,
enum { KJ_OPENCL_CONSTANTS(KJ_OPENCL_CONSTANT) };

#endif
