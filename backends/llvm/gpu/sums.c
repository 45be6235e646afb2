/* A pair is Dekker's double-length number. Its two floats are kept as the halves of one integer, so that
 * loads, stores and selects treat it as they would a double. */
#include "backends/llvm/gpu/sums.h"

typedef struct pair {
    LLVMValueRef high, low;
} pair;

static pair unpack(const kj_gpu *g, LLVMValueRef sum)
{
    LLVMValueRef first = kj_gpu_cast(g, sum, g->e.word),
                 second = kj_gpu_cast(g, kj_gpu_op_by(g, LLVMLShr, sum, 32), g->e.word);
    first = LLVMBuildBitCast(g->e.builder, first, g->e.vector, "");
    return (pair){first, LLVMBuildBitCast(g->e.builder, second, g->e.vector, "")};
}

static LLVMValueRef bits_of(const kj_gpu *g, LLVMValueRef real)
{
    return kj_gpu_cast(g, LLVMBuildBitCast(g->e.builder, real, g->e.word, ""), g->e.wide);
}

static LLVMValueRef pack(const kj_gpu *g, pair sum)
{
    LLVMValueRef first = bits_of(g, sum.high);
    return kj_gpu_op(g, LLVMOr, first, kj_gpu_op_by(g, LLVMShl, bits_of(g, sum.low), 32));
}

/* Knuth's two-sum: the rounded sum, and what the rounding lost. */
static pair add_exactly(const kj_gpu *g, LLVMValueRef a, LLVMValueRef b)
{
    LLVMValueRef sum = kj_gpu_op(g, LLVMFAdd, a, b), from_b = kj_gpu_op(g, LLVMFSub, sum, a);
    LLVMValueRef lost_of_a = kj_gpu_op(g, LLVMFSub, a, kj_gpu_op(g, LLVMFSub, sum, from_b));
    return (pair){sum, kj_gpu_op(g, LLVMFAdd, lost_of_a, kj_gpu_op(g, LLVMFSub, b, from_b))};
}

LLVMValueRef kj_gpu_widen(const kj_gpu *g, LLVMValueRef real)
{
    return kj_gpu_has_paired_sums(g->target) ? bits_of(g, real) : kj_gpu_cast(g, real, g->sum);
}

LLVMValueRef kj_gpu_add_sums(const kj_gpu *g, LLVMValueRef a, LLVMValueRef b)
{
    if (!kj_gpu_has_paired_sums(g->target))
        return kj_gpu_op(g, LLVMFAdd, a, b);
    pair x = unpack(g, a), y = unpack(g, b), sum = add_exactly(g, x.high, y.high);
    return pack(
        g, add_exactly(g, sum.high, kj_gpu_op(g, LLVMFAdd, sum.low, kj_gpu_op(g, LLVMFAdd, x.low, y.low))));
}

LLVMValueRef kj_gpu_subtract_sums(const kj_gpu *g, LLVMValueRef a, LLVMValueRef b)
{
    const uint64_t signs = 0x8000000080000000;
    return kj_gpu_has_paired_sums(g->target) ? kj_gpu_add_sums(g, a, kj_gpu_op_by(g, LLVMXor, b, signs))
                                             : kj_gpu_op(g, LLVMFSub, a, b);
}

LLVMValueRef kj_gpu_multiply_sums(const kj_gpu *g, LLVMValueRef a, LLVMValueRef b)
{
    if (!kj_gpu_has_paired_sums(g->target))
        return kj_gpu_op(g, LLVMFMul, a, b);
    pair x = unpack(g, a), y = unpack(g, b);
    LLVMValueRef high = kj_gpu_fused(g, x.high, y.high, LLVMConstNull(g->e.vector));
    LLVMValueRef low = kj_gpu_fused(g, x.high, y.high, LLVMBuildFNeg(g->e.builder, high, ""));
    return pack(g, add_exactly(g, high, kj_gpu_fused(g, x.low, y.high, kj_gpu_fused(g, x.high, y.low, low))));
}

LLVMValueRef kj_gpu_wide_dot(const kj_gpu *g, kj_complex a, kj_complex b)
{
    LLVMValueRef parts[] = {a.real, b.real, a.imaginary, b.imaginary};
    for (size_t i = 0; i < 4; i++)
        parts[i] = kj_gpu_widen(g, parts[i]);
    LLVMValueRef real = kj_gpu_multiply_sums(g, parts[0], parts[1]);
    return kj_gpu_add_sums(g, real, kj_gpu_multiply_sums(g, parts[2], parts[3]));
}

LLVMValueRef kj_gpu_sum_is(const kj_gpu *g, LLVMRealPredicate predicate, LLVMValueRef sum)
{
    LLVMValueRef leading = kj_gpu_has_paired_sums(g->target) ? unpack(g, sum).high : sum;
    return LLVMBuildFCmp(g->e.builder, predicate, leading, LLVMConstNull(LLVMTypeOf(leading)), "");
}
