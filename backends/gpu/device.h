/* What a GPU backend supplies: a device's memory, and a way to load and launch kernels. All the rest is
 * shared. Any thread may call any of it. */
#ifndef KJ_BACKENDS_GPU_DEVICE_H
#define KJ_BACKENDS_GPU_DEVICE_H

#include "backends/gpu/kernel.h"
#include "backends/native.h"

/* OpenCL's buffers are handles, so an offset cannot be added to one. */
typedef struct kj_address {
    void *memory;
    uint64_t offset;
} kj_address;

static inline kj_address kj_address_after(kj_address address, uint64_t bytes)
{
    return (kj_address){address.memory, address.offset + bytes};
}

typedef struct kj_gpu_arguments {
    kj_address pointers[KJ_GPU_POINTERS];
    uint64_t numbers[KJ_GPU_NUMBERS];
} kj_gpu_arguments;

typedef struct kj_grid {
    uint64_t blocks;
    uint32_t thread_bits;
    uint32_t tile_bytes; /* of shared memory, for a stage */
} kj_grid;

/* Work on one stream is done in order. Without streams, a device ignores that argument. */
typedef struct kj_device {
    const char *description;
    const char *processor;    /* LLVM's name for it */
    kj_gpu_target targets[2]; /* double, then single */

    /* The most that could be allocated now. */
    kj_status (*room)(double *bytes, kj_error **error);
    /* Fails with KJ_TOO_LARGE if there is no room. */
    kj_status (*allocate)(uint64_t bytes, void **memory, kj_error **error);
    void (*release)(void *memory);
    /* As in kj_store, and optional. With it, the next two take a caller's memory on the device as well. */
    kj_status (*locate)(const void *memory, bool *inside, kj_error **error);
    /* A device that has `pin` may go on reading the source until it is waited for. */
    kj_status (*write)(void *stream, kj_address to, const void *from, uint64_t bytes, kj_error **error);
    /* It waits. */
    kj_status (*read)(void *stream, void *to, kj_address from, uint64_t bytes, kj_error **error);
    kj_status (*copy)(void *stream, kj_address to, kj_address from, uint64_t bytes, kj_error **error);
    kj_status (*finish)(void *stream, kj_error **error);

    kj_status (*load)(const kj_text *code, const char *name, void **module, void **kernel, kj_error **error);
    void (*unload)(void *module, void *kernel);
    kj_status (*launch)(void *stream, void *kernel, kj_grid grid, const kj_gpu_arguments *arguments,
                        kj_error **error);

    /* Optional: memory of the host's that `copy` takes on either side, with no wait. It is never freed. */
    kj_status (*pin)(uint64_t bytes, void **memory, kj_error **error);
    bool lacks_doubles;
} kj_device;

/* The body of a GPU backend's kj_native_entry. `open` is called until it succeeds. */
kj_status kj_gpu_enter(const kj_host *host, kj_status (*open)(kj_device *device, kj_error **error),
                       const kj_native **backend, kj_error **error);

/* Each backend is a module with its own copy of this, set by kj_gpu_enter. */
extern kj_device kj_gpu_device;
/* Refuses a process that was forked from one that had opened the device, where a driver may hang. It is
 * asked before each of the backend's locks, which a thread that the child lacks may have held. */
kj_status kj_gpu_check_process(kj_error **error);
/* The same, and refuses a precision that the device lacks. */
kj_status kj_gpu_check_use(bool single, kj_error **error);

typedef struct kj_symbol {
    const char *name;
    void *place; /* of a pointer to a function */
} kj_symbol;

/* For `open`, to find a driver. `what` names the library in errors. It is never unloaded. */
kj_status kj_open_library(const char *file, const char *what, const kj_symbol *symbols, size_t count,
                          kj_error **error);
/* KETJIT_DEVICE, or else `usual`. */
kj_status kj_choose_device(uint32_t count, uint32_t usual, uint32_t *chosen, kj_error **error);

#endif
