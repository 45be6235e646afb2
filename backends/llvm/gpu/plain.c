/* The kernels that start, read and collapse a state. */
#include "backends/llvm/gpu/generate.h"
#include "backends/llvm/gpu/sums.h"

static LLVMValueRef amplitude_at(const kj_gpu *g, LLVMValueRef index)
{
    return kj_gpu_element(g, g->pointers[0], index, g->amplitude_bytes);
}

static LLVMValueRef read_number(const kj_gpu *g, LLVMTypeRef type, LLVMValueRef array, LLVMValueRef index)
{
    return kj_emit_load(&g->e, type, kj_gpu_element(g, array, index, sizeof(double)), 0, sizeof(double));
}

static void write_number(const kj_gpu *g, LLVMValueRef value, LLVMValueRef array, LLVMValueRef index)
{
    kj_emit_store(&g->e, value, kj_gpu_element(g, array, index, sizeof(double)), 0, sizeof(double));
}

static kj_complex read_amplitude(const kj_gpu *g, LLVMValueRef index)
{
    return kj_gpu_load(g, amplitude_at(g, index));
}

static LLVMValueRef real_from_bits(const kj_gpu *g, LLVMValueRef bits)
{
    return LLVMBuildBitCast(g->e.builder, kj_gpu_cast(g, bits, g->target.single ? g->e.word : g->e.wide),
                            g->e.vector, "");
}

static LLVMValueRef count_bits(const kj_gpu *g, LLVMValueRef mask)
{
    return kj_emit_intrinsic(&g->e, "llvm.ctpop", g->e.wide, &mask, 1);
}

static LLVMValueRef low_part(const kj_gpu *g, LLVMValueRef value, LLVMValueRef bits)
{
    return kj_gpu_op(g, LLVMAnd, value, kj_gpu_op_by(g, LLVMSub, kj_gpu_power(g, bits), 1));
}

/* Opens a zero at each bit of the mask, from the lowest, by doubling the part of the number above it. */
static LLVMValueRef spread(const kj_gpu *g, LLVMValueRef item, LLVMValueRef mask)
{
    LLVMValueRef values[] = {item, mask};
    kj_gpu_flow loop = kj_gpu_loop(g, count_bits(g, mask), values, 2);
    LLVMValueRef upward = kj_gpu_op(g, LLVMOr, values[1], LLVMBuildNeg(g->e.builder, values[1], ""));
    values[0] = kj_gpu_op(g, LLVMAdd, values[0], kj_gpu_op(g, LLVMAnd, values[0], upward));
    values[1] = kj_gpu_op(g, LLVMAnd, values[1], kj_gpu_op_by(g, LLVMSub, values[1], 1));
    kj_gpu_end_loop(g, &loop);
    return values[0];
}

static void emit_start(const kj_gpu *g, LLVMValueRef item)
{
    LLVMValueRef within = low_part(g, item, g->numbers[1]);
    LLVMValueRef row = kj_gpu_op(g, LLVMShl, kj_gpu_op(g, LLVMLShr, item, g->numbers[1]), g->numbers[2]);
    LLVMValueRef real = kj_gpu_select(g, kj_gpu_is_by(g, LLVMIntEQ, within, 0), LLVMConstReal(g->e.vector, 1),
                                      LLVMConstNull(g->e.vector));
    kj_gpu_store(g, (kj_complex){real, NULL}, amplitude_at(g, kj_gpu_op(g, LLVMOr, row, within)));
}

static void emit_pick(const kj_gpu *g, LLVMValueRef item)
{
    kj_complex value = read_amplitude(g, read_number(g, g->e.wide, g->pointers[1], item));
    LLVMValueRef place = kj_gpu_op_by(g, LLVMShl, item, 1);
    write_number(g, kj_gpu_widen(g, value.real), g->pointers[2], place);
    write_number(g, kj_gpu_widen(g, value.imaginary), g->pointers[2], kj_gpu_op_by(g, LLVMOr, place, 1));
}

static void emit_place(const kj_gpu *g, LLVMValueRef item)
{
    kj_complex value = kj_gpu_load(g, kj_gpu_element(g, g->pointers[2], item, g->amplitude_bytes));
    kj_gpu_store(g, value, amplitude_at(g, read_number(g, g->e.wide, g->pointers[1], item)));
}

static LLVMValueRef read_product(const kj_gpu *g, LLVMValueRef index)
{
    kj_complex own = read_amplitude(g, index),
               other = read_amplitude(g, kj_gpu_op(g, LLVMXor, index, g->numbers[4]));
    return kj_gpu_wide_dot(g, own, kj_gpu_turn(g, other, kj_gpu_has(g, g->numbers[5], 1)));
}

/* 0, or what is at the sum's place already. */
static LLVMValueRef start_sum(const kj_gpu *g, LLVMValueRef accumulates, LLVMValueRef place)
{
    LLVMValueRef sum = LLVMConstNull(g->sum);
    kj_gpu_flow guard = kj_gpu_if(g, kj_gpu_has(g, accumulates, 1), &sum, 1);
    sum = read_number(g, g->sum, g->pointers[1], place);
    kj_gpu_end_if(g, &guard);
    return sum;
}

static void emit_sum(const kj_gpu *g, LLVMValueRef item, bool of_state)
{
    LLVMValueRef summed = g->numbers[1],
                 first = kj_gpu_op(g, LLVMOr, spread(g, item, g->numbers[2]), g->numbers[3]);
    LLVMValueRef values[] = {LLVMConstNull(g->sum), kj_gpu_number(g, 0)}; /* the sum and the subset */
    if (!of_state)
        values[0] = start_sum(g, g->numbers[4], item);
    kj_gpu_flow loop = kj_gpu_loop(g, kj_gpu_power(g, count_bits(g, summed)), values, 2);
    LLVMValueRef index = kj_gpu_op(g, LLVMOr, first, values[1]);
    values[0] = kj_gpu_add_sums(
        g, values[0], of_state ? read_product(g, index) : read_number(g, g->sum, g->pointers[0], index));
    values[1] = kj_gpu_op(g, LLVMAnd, kj_gpu_op(g, LLVMSub, values[1], summed), summed);
    kj_gpu_end_loop(g, &loop);
    write_number(g, values[0], g->pointers[1], item);
}

static void emit_collect(const kj_gpu *g, LLVMValueRef item)
{
    enum { PART_BITS = 1, ROW_BITS, ROWS, ACCUMULATES };
    LLVMValueRef part_bits = g->numbers[PART_BITS], above = kj_gpu_op(g, LLVMLShr, item, part_bits);
    LLVMValueRef part = low_part(g, item, part_bits), row = low_part(g, above, g->numbers[ROW_BITS]);
    LLVMValueRef result = kj_gpu_op(g, LLVMLShr, above, g->numbers[ROW_BITS]);
    kj_gpu_flow guard = kj_gpu_if(g, kj_gpu_is(g, LLVMIntULT, row, g->numbers[ROWS]), NULL, 0);
    LLVMValueRef record = kj_gpu_element(g, g->pointers[2], result, sizeof(kj_gpu_shares));
    LLVMValueRef first = read_number(g, g->e.wide, record, kj_gpu_number(g, 0));
    LLVMValueRef warp_bits = read_number(g, g->e.wide, record, kj_gpu_number(g, 1));
    first = kj_gpu_op(g, LLVMAdd, first, kj_gpu_op(g, LLVMOr, kj_gpu_op(g, LLVMShl, row, warp_bits), part));
    LLVMValueRef place = kj_gpu_op(g, LLVMAdd, kj_gpu_op(g, LLVMMul, result, g->numbers[ROWS]), row);
    place = kj_gpu_op(g, LLVMOr, kj_gpu_op(g, LLVMShl, place, part_bits), part);

    /* (warps - part) / parts, rounded up. */
    LLVMValueRef later_parts = low_part(g, LLVMBuildNot(g->e.builder, part, ""), part_bits);
    LLVMValueRef terms =
        kj_gpu_op(g, LLVMLShr, kj_gpu_op(g, LLVMAdd, kj_gpu_power(g, warp_bits), later_parts), part_bits);
    LLVMValueRef sum = start_sum(g, g->numbers[ACCUMULATES], place);
    kj_gpu_flow loop = kj_gpu_loop(g, terms, &sum, 1);
    LLVMValueRef index = kj_gpu_op(g, LLVMAdd, first, kj_gpu_op(g, LLVMShl, loop.index, part_bits));
    sum = kj_gpu_add_sums(g, sum, read_number(g, g->sum, g->pointers[0], index));
    kj_gpu_end_loop(g, &loop);
    write_number(g, sum, g->pointers[1], place);
    kj_gpu_end_if(g, &guard);
}

/* Rounding may leave some weight over, and then the last entry that has any weight is taken. */
static void emit_descent(const kj_gpu *g, LLVMValueRef item, bool in_state)
{
    enum { CHOSEN, KEPT, LEFT };
    LLVMValueRef first =
        kj_gpu_op(g, LLVMShl, read_number(g, g->e.wide, g->pointers[1], item), g->numbers[1]);
    LLVMValueRef weight = read_number(g, g->sum, g->pointers[2], item);
    if (!in_state) {
        LLVMValueRef scaled = kj_gpu_multiply_sums(g, weight, read_number(g, g->sum, g->pointers[0], first));
        weight = kj_gpu_select(g, kj_gpu_has(g, g->numbers[2], 1), scaled, weight);
    }
    LLVMValueRef values[] = {first, weight, weight};
    kj_gpu_flow loop = kj_gpu_loop(g, kj_gpu_power(g, g->numbers[1]), values, 3);
    LLVMValueRef index = kj_gpu_op(g, LLVMAdd, first, loop.index);
    if (in_state) {
        kj_complex value = read_amplitude(g, index);
        weight = kj_gpu_wide_dot(g, value, value);
    } else {
        weight = read_number(g, g->sum, g->pointers[0], index);
    }
    LLVMValueRef reached = kj_gpu_sum_is(g, LLVMRealOGE, values[LEFT]);
    reached = kj_gpu_op(g, LLVMAnd, reached, kj_gpu_sum_is(g, LLVMRealOGT, weight));
    values[CHOSEN] = kj_gpu_select(g, reached, index, values[CHOSEN]);
    values[KEPT] = kj_gpu_select(g, reached, values[LEFT], values[KEPT]);
    values[LEFT] = kj_gpu_subtract_sums(g, values[LEFT], weight);
    kj_gpu_end_loop(g, &loop);
    write_number(g, values[CHOSEN], g->pointers[1], item);
    write_number(g, values[KEPT], g->pointers[2], item);
}

static void emit_collapse(const kj_gpu *g, LLVMValueRef item)
{
    LLVMValueRef first = spread(g, item, g->numbers[1]), to = kj_gpu_op(g, LLVMOr, first, g->numbers[3]);
    LLVMValueRef scale = real_from_bits(g, g->numbers[5]);
    kj_complex value = kj_gpu_load(g, amplitude_at(g, kj_gpu_op(g, LLVMOr, first, g->numbers[2])));
    value = kj_emit_multiple(&g->e, (kj_complex){0}, scale, value, false, false);
    kj_gpu_store(g, value, amplitude_at(g, to));
    kj_gpu_store(g, (kj_complex){0}, amplitude_at(g, kj_gpu_op(g, LLVMXor, to, g->numbers[4])));
}

static void emit_move(const kj_gpu *g, LLVMValueRef item)
{
    enum { SOURCE, DESTINATION, TESTED, KEPT, FLIP, SCALE, FIELDS };
    LLVMValueRef index = low_part(g, item, g->numbers[1]), fields[FIELDS];
    LLVMValueRef move =
        kj_gpu_element(g, g->pointers[2], kj_gpu_op(g, LLVMLShr, item, g->numbers[1]), sizeof(kj_gpu_move));
    for (size_t i = 0; i < FIELDS; i++)
        fields[i] = read_number(g, g->e.wide, move, kj_gpu_number(g, i));
    kj_registers value = kj_gpu_zeros(g);
    LLVMValueRef tested = kj_gpu_op(g, LLVMAnd, index, fields[TESTED]);
    kj_gpu_flow guard = kj_gpu_if(g, kj_gpu_is(g, LLVMIntEQ, tested, fields[KEPT]), value.parts, 2);
    LLVMValueRef within = kj_gpu_op(g, LLVMXor, spread(g, index, g->numbers[2]), fields[FLIP]);
    kj_complex source = read_amplitude(g, kj_gpu_op(g, LLVMOr, fields[SOURCE], within));
    value.of[0] =
        kj_emit_multiple(&g->e, (kj_complex){0}, real_from_bits(g, fields[SCALE]), source, false, false);
    kj_gpu_end_if(g, &guard);
    LLVMValueRef place = kj_gpu_op(g, LLVMOr, fields[DESTINATION], index);
    kj_gpu_store(g, value.of[0], kj_gpu_element(g, g->pointers[1], place, g->amplitude_bytes));
}

void kj_emit_plain(kj_gpu *g, kj_gpu_kind kind)
{
    if (kind == KJ_GPU_WIDE || kind == KJ_GPU_TAPE) {
        (kind == KJ_GPU_WIDE ? kj_emit_wide_matrix : kj_emit_tape)(g);
        return;
    }
    LLVMValueRef item = kj_gpu_op(g, LLVMAdd, kj_gpu_op(g, LLVMMul, g->block, g->threads), g->thread);
    kj_gpu_flow guard = kj_gpu_if(g, kj_gpu_is(g, LLVMIntULT, item, g->numbers[0]), NULL, 0);
    switch (kind) {
    case KJ_GPU_START: emit_start(g, item); break;
    case KJ_GPU_TABLE: kj_emit_wide_table(g, item); break;
    case KJ_GPU_PICK: emit_pick(g, item); break;
    case KJ_GPU_PLACE: emit_place(g, item); break;
    case KJ_GPU_WEIGH:
    case KJ_GPU_ADD: emit_sum(g, item, kind == KJ_GPU_WEIGH); break;
    case KJ_GPU_COLLECT: emit_collect(g, item); break;
    case KJ_GPU_DESCEND:
    case KJ_GPU_DRAW: emit_descent(g, item, kind == KJ_GPU_DRAW); break;
    case KJ_GPU_MOVE: emit_move(g, item); break;
    default: emit_collapse(g, item);
    }
    kj_gpu_end_if(g, &guard);
}
