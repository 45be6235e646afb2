/* Emits the actions of one turn of a sweep, as finished vector code. It knows nothing of loops or of
 * addresses in the state, so kernels for any kind of processor can share it. */
#ifndef KJ_BACKENDS_LLVM_ACTIONS_H
#define KJ_BACKENDS_LLVM_ACTIONS_H

#include <llvm-c/Core.h>

#include "execute/plan.h"

/* A part that is NULL is known to be zero. */
typedef struct kj_complex {
    LLVMValueRef real, imaginary;
} kj_complex;

typedef struct kj_emitter {
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    kj_layout layout;
    LLVMTypeRef byte, word, wide, pointer, vector, multiply_add_type;
    LLVMValueRef multiply_add;
    /* Set by the caller before it emits actions. */
    LLVMValueRef coefficients, sums, actions, selector;
    kj_complex registers[KJ_MAX_REGISTERS];
    /* Without `actions`, the caller sets each action's table. Without `sums`, EXPECT leaves its sums here. */
    uint32_t table;
    LLVMValueRef class_sums[KJ_MAX_REGISTERS];
} kj_emitter;

/* The module and the builder stay the caller's. */
void kj_emitter_start(kj_emitter *e, LLVMModuleRef module, LLVMBuilderRef builder, kj_layout layout);
/* `index` is the action's place in its sweep. */
void kj_emit_action(kj_emitter *e, const kj_form *form, uint32_t index);
/* The index of the action's entries, or NULL if it is always 0. */
LLVMValueRef kj_emit_index(const kj_emitter *e, const kj_form *form);
/* sum + factor value, or sum - factor value, where the factor is real or, if `imaginary`, times i. */
kj_complex kj_emit_multiple(const kj_emitter *e, kj_complex sum, LLVMValueRef factor, kj_complex value,
                            bool imaginary, bool subtract);
/* A NULL value makes it one of LLVM's own attributes. */
void kj_emit_attribute(const kj_emitter *e, LLVMValueRef function, const char *name, const char *value);

/* Calls an intrinsic that is overloaded on one type. */
LLVMValueRef kj_emit_intrinsic(const kj_emitter *e, const char *name, LLVMTypeRef type,
                               LLVMValueRef *arguments, unsigned count);
LLVMValueRef kj_emit_offset(const kj_emitter *e, LLVMValueRef pointer, LLVMValueRef bytes);
LLVMValueRef kj_emit_load(const kj_emitter *e, LLVMTypeRef type, LLVMValueRef pointer, uint64_t offset,
                          unsigned alignment);
void kj_emit_store(const kj_emitter *e, LLVMValueRef value, LLVMValueRef pointer, uint64_t offset,
                   unsigned alignment);
/* Lane i of the result is lane `lanes[i]` of the two vectors, end to end. */
LLVMValueRef kj_emit_shuffle(const kj_emitter *e, LLVMValueRef first, LLVMValueRef second,
                             const uint32_t *lanes);

#endif
