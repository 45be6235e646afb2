/* The kernels of the wide ops. */
#include "backends/llvm/gpu/generate.h"

enum { COLUMN_BITS, TARGETS, POINT_BITS, ORIGIN, STATE_BYTES, KIND };

typedef struct wide_element {
    LLVMValueRef amplitude, entry; /* pointers */
} wide_element;

/* `number` has the bits of the row too. */
static wide_element find_element(const kj_gpu *g, LLVMValueRef number)
{
    LLVMValueRef offsets[] = {g->numbers[ORIGIN], kj_gpu_number(g, 0)};
    kj_gpu_add_steps(g, g->pointers[1], g->numbers[POINT_BITS], number, offsets, 2);
    LLVMValueRef row = kj_gpu_op(g, LLVMLShr, number, g->numbers[POINT_BITS]);
    offsets[0] = kj_gpu_op(g, LLVMAdd, offsets[0], kj_gpu_op(g, LLVMMul, row, g->numbers[STATE_BYTES]));
    LLVMValueRef start =
        kj_emit_load(&g->e, g->e.wide, kj_gpu_element(g, g->pointers[1], row, sizeof(uint64_t)),
                     KJ_GPU_WIDE_STEP_BYTES, sizeof(uint64_t));
    offsets[1] = kj_gpu_op(g, LLVMAdd, offsets[1], start);
    return (wide_element){kj_emit_offset(&g->e, g->pointers[0], offsets[0]),
                          kj_emit_offset(&g->e, g->pointers[1], offsets[1])};
}

static kj_complex load_at(const kj_gpu *g, LLVMValueRef array, LLVMValueRef index)
{
    return kj_gpu_load(g, kj_gpu_element(g, array, index, g->amplitude_bytes));
}

static kj_complex multiply_row(const kj_gpu *g, LLVMValueRef matrix, LLVMValueRef scratch,
                               LLVMValueRef element)
{
    LLVMValueRef row = kj_gpu_op(g, LLVMLShr, element, g->numbers[COLUMN_BITS]);
    LLVMValueRef column = kj_gpu_op(g, LLVMXor, element, kj_gpu_op(g, LLVMShl, row, g->numbers[COLUMN_BITS]));
    kj_registers sum = kj_gpu_zeros(g);
    kj_gpu_flow loop = kj_gpu_loop(g, kj_gpu_power(g, g->numbers[TARGETS]), sum.parts, 2);
    LLVMValueRef index = kj_gpu_op(g, LLVMOr, kj_gpu_op(g, LLVMShl, loop.index, g->numbers[TARGETS]), row);
    kj_complex entry = load_at(g, matrix, index);
    index = kj_gpu_op(g, LLVMOr, kj_gpu_op(g, LLVMShl, loop.index, g->numbers[COLUMN_BITS]), column);
    sum.of[0] = kj_gpu_add_product(g, sum.of[0], entry, load_at(g, scratch, index));
    kj_gpu_end_loop(g, &loop);
    return sum.of[0];
}

void kj_emit_wide_matrix(const kj_gpu *g)
{
    LLVMValueRef scratch = kj_gpu_shared(g, g->amplitude_bytes << KJ_WIDE_BLOCK_BITS);
    LLVMValueRef block_bits = kj_gpu_op(g, LLVMAdd, g->numbers[COLUMN_BITS], g->numbers[TARGETS]);
    LLVMValueRef last_thread = kj_gpu_op_by(g, LLVMSub, g->threads, 1);
    LLVMValueRef thread_bits = kj_emit_intrinsic(&g->e, "llvm.ctpop", g->e.wide, &last_thread, 1);
    LLVMValueRef turns = kj_gpu_power(g, kj_gpu_op(g, LLVMSub, block_bits, thread_bits));
    for (int stores = 0; stores < 2; stores++) {
        if (stores)
            kj_gpu_barrier(g);
        kj_gpu_flow loop = kj_gpu_loop(g, turns, NULL, 0);
        LLVMValueRef element =
            kj_gpu_op(g, LLVMOr, kj_gpu_op(g, LLVMShl, loop.index, thread_bits), g->thread);
        wide_element at =
            find_element(g, kj_gpu_op(g, LLVMOr, kj_gpu_op(g, LLVMShl, g->block, block_bits), element));
        kj_complex value =
            stores ? multiply_row(g, at.entry, scratch, element) : kj_gpu_load(g, at.amplitude);
        kj_gpu_store(g, value,
                     stores ? at.amplitude : kj_gpu_element(g, scratch, element, g->amplitude_bytes));
        kj_gpu_end_loop(g, &loop);
    }
}

/* One thread takes a whole column. */
static void emit_gather(const kj_gpu *g, wide_element first)
{
    LLVMValueRef steps = kj_gpu_element(g, g->pointers[1], g->numbers[POINT_BITS], sizeof(kj_gpu_wide_step));
    kj_registers sum = kj_gpu_zeros(g);
    kj_gpu_flow loop = kj_gpu_loop(g, kj_gpu_power(g, g->numbers[TARGETS]), sum.parts, 2);
    LLVMValueRef offsets[] = {kj_gpu_number(g, 0), kj_gpu_number(g, 0)};
    kj_gpu_add_steps(g, steps, g->numbers[TARGETS], loop.index, offsets, 2);
    LLVMValueRef amplitude = kj_emit_offset(&g->e, first.amplitude, offsets[0]);
    sum.of[0] =
        kj_gpu_add_product(g, sum.of[0], load_at(g, first.entry, loop.index), kj_gpu_load(g, amplitude));
    kj_gpu_store(g, (kj_complex){0}, amplitude);
    kj_gpu_end_loop(g, &loop);
    kj_gpu_store(g, sum.of[0], first.amplitude);
}

static void emit_swap(const kj_gpu *g, wide_element own, LLVMValueRef first, LLVMValueRef index)
{
    LLVMValueRef partner = kj_emit_load(&g->e, g->e.wide, own.entry, 0, sizeof(uint64_t));
    kj_gpu_flow guard = kj_gpu_if(g, kj_gpu_is(g, LLVMIntUGT, partner, index), NULL, 0);
    wide_element other = find_element(g, kj_gpu_op(g, LLVMOr, first, partner));
    kj_complex value = kj_gpu_load(g, own.amplitude);
    kj_gpu_store(g, kj_gpu_load(g, other.amplitude), own.amplitude);
    kj_gpu_store(g, value, other.amplitude);
    kj_gpu_end_if(g, &guard);
}

static void emit_scale(const kj_gpu *g, wide_element own, LLVMValueRef source)
{
    kj_gpu_store(g, kj_gpu_add_product(g, (kj_complex){0}, kj_gpu_load(g, own.entry), kj_gpu_load(g, source)),
                 own.amplitude);
}

void kj_emit_wide_table(const kj_gpu *g, LLVMValueRef item)
{
    wide_element own = find_element(g, item);
    LLVMValueRef index =
        kj_gpu_op(g, LLVMAnd, item, kj_gpu_op_by(g, LLVMSub, kj_gpu_power(g, g->numbers[TARGETS]), 1));
    LLVMValueRef first = kj_gpu_op(g, LLVMXor, item, index);
    for (kj_wide_kind kind = KJ_WIDE_GATHER; kind <= KJ_WIDE_SWAP; kind++) {
        LLVMValueRef acts = kj_gpu_is_by(g, LLVMIntEQ, g->numbers[KIND], kind);
        if (kind == KJ_WIDE_SPREAD)
            acts = kj_gpu_op(g, LLVMAnd, acts, kj_gpu_is_by(g, LLVMIntNE, index, 0));
        kj_gpu_flow guard = kj_gpu_if(g, acts, NULL, 0);
        if (kind == KJ_WIDE_GATHER)
            emit_gather(g, own);
        else if (kind == KJ_WIDE_SWAP)
            emit_swap(g, own, first, index);
        else
            emit_scale(g, own, kind == KJ_WIDE_SCALE ? own.amplitude : find_element(g, first).amplitude);
        kj_gpu_end_if(g, &guard);
    }
}
