/* The interface of ketjit-llvm.so, the only library that holds LLVM. It is loaded when a kernel is first
 * needed. Its functions need 8 MiB of stack, and must not be called from two threads at once. */
#ifndef KJ_BACKENDS_LLVM_MODULE_H
#define KJ_BACKENDS_LLVM_MODULE_H

#include "backends/gpu/kernel.h"
#include "support/error.h"

typedef enum kj_code_kind { KJ_CODE_IR, KJ_CODE_ASSEMBLY, KJ_CODE_OBJECT } kj_code_kind;

typedef struct kj_kernel_source {
    /* For a processor. */
    kj_shape shape;
    const kj_form *forms; /* the shape's own, whatever its `first_form` */

    /* For a GPU. */
    kj_gpu_kind kind;
    const kj_gpu_stage *stage; /* for KJ_GPU_STAGE */

    char name[128];
} kj_kernel_source;

typedef struct kj_code_request {
    const char *target, *cpu; /* empty for this machine's */
    kj_layout layout;
    const kj_kernel_source *kernels;
    size_t kernel_count;
    kj_code_kind kind; /* PTX is assembly, and SPIR-V an object */
    kj_text *code;     /* is appended to */
    const kj_gpu_target
        *gpu; /* NULL for a processor. With it, `target` is not read, and `cpu` only for PTX */
} kj_code_request;

typedef struct kj_llvm {
    const char *version; /* of ketjit; checked before anything else is read */
    /* A hash of this processor's name and features. */
    uint64_t (*identify_processor)(void);
    kj_status (*generate)(const kj_code_request *request, kj_error **error);
    /* Loads an object for this machine, and finds one kernel in it. No two loaded kernels share a name. */
    kj_status (*link)(const kj_text *object, const char *name, kj_kernel *kernel, void **handle,
                      kj_error **error);
    void (*unlink)(void *handle);
    /* The widest vectors of a target. */
    kj_status (*vector_bits)(const char *target, const char *cpu, uint32_t *bits, kj_error **error);
} kj_llvm;

KJ_API extern const kj_llvm kj_llvm_module;

#endif
