/* Kernels for GPUs. backends/gpu/kernel.h says what each does. */
#ifndef KJ_BACKENDS_LLVM_GPU_GENERATE_H
#define KJ_BACKENDS_LLVM_GPU_GENERATE_H

#include "backends/llvm/gpu/builder.h"
#include "backends/llvm/module.h"

void kj_emit_gpu_kernel(const kj_emitter *e, kj_gpu_target target, const kj_kernel_source *source);

/* Each of these emits the body of a kernel that has been begun. */
void kj_emit_stage(kj_gpu *g, const kj_gpu_stage *stage);
void kj_emit_interpreter(kj_gpu *g);
void kj_emit_plain(kj_gpu *g, kj_gpu_kind kind);
void kj_emit_tape(const kj_gpu *g);
void kj_emit_wide_matrix(const kj_gpu *g);
void kj_emit_wide_table(const kj_gpu *g, LLVMValueRef item);

/* What a stage's own kernel and the interpreter have in common. */
typedef struct kj_tile {
    LLVMValueRef number, state, stage, tables, scratch;
} kj_tile;

kj_tile kj_emit_tile(const kj_gpu *g, LLVMValueRef tile_count_bits, uint32_t scratch_bytes);

/* The fields of a kj_gpu_action, and a thread's sums, each with its class as a word. */
typedef struct kj_summands {
    LLVMValueRef table, weights, first_result, results, indices, index;
    LLVMValueRef sums[KJ_MAX_REGISTERS], classes[KJ_MAX_REGISTERS]; /* a NULL sum is zero */
} kj_summands;

void kj_emit_results(kj_gpu *g, const kj_tile *tile, const kj_summands *summands);

#endif
