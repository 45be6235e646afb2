/* Arithmetic on a kernel's sums, which are doubles or pairs of floats: see kj_gpu_has_paired_sums. */
#ifndef KJ_BACKENDS_LLVM_GPU_SUMS_H
#define KJ_BACKENDS_LLVM_GPU_SUMS_H

#include "backends/llvm/gpu/builder.h"

LLVMValueRef kj_gpu_widen(const kj_gpu *g, LLVMValueRef real);
LLVMValueRef kj_gpu_add_sums(const kj_gpu *g, LLVMValueRef a, LLVMValueRef b);
LLVMValueRef kj_gpu_subtract_sums(const kj_gpu *g, LLVMValueRef a, LLVMValueRef b);
LLVMValueRef kj_gpu_multiply_sums(const kj_gpu *g, LLVMValueRef a, LLVMValueRef b);
/* Re(conj(a) b), of amplitudes. */
LLVMValueRef kj_gpu_wide_dot(const kj_gpu *g, kj_complex a, kj_complex b);
/* Compares it with zero. */
LLVMValueRef kj_gpu_sum_is(const kj_gpu *g, LLVMRealPredicate predicate, LLVMValueRef sum);

#endif
