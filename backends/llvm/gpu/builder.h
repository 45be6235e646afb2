/* The pieces that GPU kernels are made of. Only this knows how the targets differ. */
#ifndef KJ_BACKENDS_LLVM_GPU_BUILDER_H
#define KJ_BACKENDS_LLVM_GPU_BUILDER_H

#include "backends/gpu/kernel.h"
#include "backends/llvm/actions.h"

enum { KJ_MAX_CARRIED = 2 * KJ_MAX_REGISTERS };

/* A thread's amplitudes, and the same as variables for a branch or a loop to carry. */
typedef union kj_registers {
    kj_complex of[KJ_MAX_REGISTERS];
    LLVMValueRef parts[KJ_MAX_CARRIED];
} kj_registers;

/* One kernel being emitted. Its integers have 64 bits unless they are said to be words. */
typedef struct kj_gpu {
    kj_emitter e;
    kj_gpu_target target;
    uint32_t amplitude_bytes;
    uint32_t thread_bits; /* the most */
    LLVMTypeRef sum;      /* see sums.h */
    LLVMValueRef function, exchange;
    LLVMValueRef pointers[KJ_GPU_POINTERS], numbers[KJ_GPU_NUMBERS];
    LLVMValueRef thread, threads, block;
} kj_gpu;

/* The emitter and the target are already there. */
void kj_gpu_begin(kj_gpu *g, const char *name, uint32_t thread_bits);
/* Lets a block have its share of a multiprocessor's registers, as one of that many. Left to itself, NVIDIA's
 * assembler spills to fit more blocks in. */
void kj_gpu_share_registers(const kj_gpu *g, uint32_t blocks);
/* An array of amplitudes in the block's shared memory. */
LLVMValueRef kj_gpu_shared(const kj_gpu *g, uint32_t bytes);
/* The same, once in a kernel. On CUDA it is dynamic, and so may pass 48 KiB, and the launch gives its size.
 */
LLVMValueRef kj_gpu_tile_memory(const kj_gpu *g, uint32_t most_bytes);
void kj_gpu_barrier(const kj_gpu *g);
/* The sum of a real over the warp, at least in its first thread. All the block's threads must come here. */
LLVMValueRef kj_gpu_warp_sum(kj_gpu *g, LLVMValueRef value);

/* Integers. `_by` takes a constant, of the other operand's type. */
LLVMValueRef kj_gpu_number(const kj_gpu *g, uint64_t value);
LLVMValueRef kj_gpu_op(const kj_gpu *g, LLVMOpcode op, LLVMValueRef a, LLVMValueRef b);
LLVMValueRef kj_gpu_op_by(const kj_gpu *g, LLVMOpcode op, LLVMValueRef a, uint64_t b);
LLVMValueRef kj_gpu_is(const kj_gpu *g, LLVMIntPredicate predicate, LLVMValueRef a, LLVMValueRef b);
LLVMValueRef kj_gpu_is_by(const kj_gpu *g, LLVMIntPredicate predicate, LLVMValueRef a, uint64_t b);
LLVMValueRef kj_gpu_has(const kj_gpu *g, LLVMValueRef value, uint64_t mask);
LLVMValueRef kj_gpu_select(const kj_gpu *g, LLVMValueRef condition, LLVMValueRef a, LLVMValueRef b);
/* 2^bits */
LLVMValueRef kj_gpu_power(const kj_gpu *g, LLVMValueRef bits);
/* Widens or narrows an integer or a real. */
LLVMValueRef kj_gpu_cast(const kj_gpu *g, LLVMValueRef value, LLVMTypeRef type);

/* a b + c, of reals, with one rounding. */
LLVMValueRef kj_gpu_fused(const kj_gpu *g, LLVMValueRef a, LLVMValueRef b, LLVMValueRef c);

/* A record's field of 32 bits, widened. */
LLVMValueRef kj_gpu_field(const kj_gpu *g, LLVMValueRef record, size_t offset);
/* The place of element `index` of an array. */
LLVMValueRef kj_gpu_element(const kj_gpu *g, LLVMValueRef array, LLVMValueRef index, uint64_t element_bytes);
kj_registers kj_gpu_zeros(const kj_gpu *g);
/* An amplitude is moved by one instruction. */
kj_complex kj_gpu_load(const kj_gpu *g, LLVMValueRef pointer);
void kj_gpu_store(const kj_gpu *g, kj_complex value, LLVMValueRef pointer);
kj_complex kj_gpu_choose(const kj_gpu *g, LLVMValueRef condition, kj_complex a, kj_complex b);
/* sum + a b */
kj_complex kj_gpu_add_product(const kj_gpu *g, kj_complex sum, kj_complex a, kj_complex b);
/* Re(conj(a) b) */
LLVMValueRef kj_gpu_dot(const kj_gpu *g, kj_complex a, kj_complex b);
/* The value, times i if `turned`. */
kj_complex kj_gpu_turn(const kj_gpu *g, kj_complex value, LLVMValueRef turned);
/* The exclusive-or of the steps for the set ones among `count` low bits of `point`. Each step is `words`
 * numbers, which are added to `sums`. */
void kj_gpu_add_steps(const kj_gpu *g, LLVMValueRef steps, LLVMValueRef count, LLVMValueRef point,
                      LLVMValueRef *sums, unsigned words);

/* Control flow. `values` are the caller's variables that the body assigns; none may be NULL. */
typedef struct kj_gpu_flow {
    LLVMBasicBlockRef before, after;
    LLVMValueRef index; /* of a loop */
    LLVMValueRef *values, saved[KJ_MAX_CARRIED];
    unsigned count;
} kj_gpu_flow;

kj_gpu_flow kj_gpu_loop(const kj_gpu *g, LLVMValueRef turns, LLVMValueRef *values, unsigned count);
void kj_gpu_end_loop(const kj_gpu *g, kj_gpu_flow *loop);
/* A NULL condition always holds. */
kj_gpu_flow kj_gpu_if(const kj_gpu *g, LLVMValueRef condition, LLVMValueRef *values, unsigned count);
void kj_gpu_end_if(const kj_gpu *g, kj_gpu_flow *guard);

#endif
