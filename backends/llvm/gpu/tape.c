/* The kernel that interprets a tape, in double precision. A block's threads share out the ops of each level,
 * and then meet at a barrier. */
#include "execute/tape.h"
#include "backends/llvm/gpu/generate.h"
#include "support/bits.h"

enum { LEVELS, FRAMES, FRAME_BYTES, SOURCE_ROW_BYTES, SOURCE_BYTES, DESTINATION_ROW_BYTES };

static LLVMValueRef real(const kj_gpu *g, double value)
{
    return LLVMConstReal(g->sum, value);
}

static LLVMValueRef read_real(const kj_gpu *g, LLVMValueRef record, size_t offset)
{
    return kj_emit_load(&g->e, g->sum, record, offset, sizeof(double));
}

static LLVMValueRef read_number(const kj_gpu *g, LLVMValueRef record, size_t offset)
{
    return kj_emit_load(&g->e, g->e.wide, record, offset, sizeof(uint64_t));
}

static LLVMValueRef fraction(const kj_gpu *g, LLVMValueRef x)
{
    return kj_gpu_op(g, LLVMFSub, x, kj_emit_intrinsic(&g->e, "llvm.rint", g->sum, &x, 1));
}

/* With 1 / 2 pi to twice a double's length, an angle up to 10^15 loses nothing. */
static LLVMValueRef emit_turns(const kj_gpu *g, LLVMValueRef x)
{
    LLVMValueRef first = real(g, 0x1.45f306dc9c883p-3), high = kj_gpu_fused(g, x, first, real(g, 0));
    LLVMValueRef low = kj_gpu_fused(g, x, first, LLVMBuildFNeg(g->e.builder, high, ""));
    low = kj_gpu_fused(g, x, real(g, -0x1.6b01ec5417056p-57), low);
    return fraction(g, kj_gpu_op(g, LLVMFAdd, fraction(g, high), low));
}

/* Taylor's series, after folding the turns into [-1/4, 1/4]. There, the first term left out is under 10^-20.
 */
static LLVMValueRef emit_sine(const kj_gpu *g, LLVMValueRef turns)
{
    enum { LAST_POWER = 23 };
    LLVMValueRef x = fraction(g, turns);
    for (int sign = -1; sign <= 1; sign += 2) {
        LLVMValueRef beyond =
            LLVMBuildFCmp(g->e.builder, sign > 0 ? LLVMRealOGT : LLVMRealOLT, x, real(g, sign * 0.25), "");
        x = kj_gpu_select(g, beyond, kj_gpu_op(g, LLVMFSub, real(g, sign * 0.5), x), x);
    }
    x = kj_gpu_op(g, LLVMFMul, x, real(g, 2 * KJ_PI));
    LLVMValueRef square = kj_gpu_op(g, LLVMFMul, x, x), sum = real(g, 1);
    for (int power = LAST_POWER; power > 1; power -= 2)
        sum = kj_gpu_fused(g, kj_gpu_op(g, LLVMFMul, square, real(g, -1.0 / (power * (power - 1)))), sum,
                           real(g, 1));
    return kj_gpu_op(g, LLVMFMul, x, sum);
}

/* The start of the block's row, in one of the arrays. */
static LLVMValueRef row_of(const kj_gpu *g, LLVMValueRef array, int row_bytes)
{
    return kj_emit_offset(&g->e, array, kj_gpu_op(g, LLVMMul, g->block, g->numbers[row_bytes]));
}

static LLVMValueRef emit_function(const kj_gpu *g, kj_tape_function function, LLVMValueRef x,
                                  LLVMValueRef place)
{
    switch (function) {
    case KJ_TAPE_RECIPROCAL: return kj_gpu_op(g, LLVMFDiv, real(g, 1), x);
    case KJ_TAPE_ROOT: return kj_emit_intrinsic(&g->e, "llvm.sqrt", g->sum, &x, 1);
    case KJ_TAPE_TURNS: return emit_turns(g, x);
    case KJ_TAPE_SINE: return emit_sine(g, x);
    case KJ_TAPE_LOAD:
        place = kj_gpu_op(g, LLVMMul, place, g->numbers[SOURCE_BYTES]);
        return read_real(g, kj_emit_offset(&g->e, row_of(g, g->pointers[1], SOURCE_ROW_BYTES), place), 0);
    default: break;
    }
    LLVMValueRef stored = x;
    if (function == KJ_TAPE_STORE_FLOAT)
        stored = kj_gpu_cast(g, x, LLVMFloatTypeInContext(g->e.context));
    if (function == KJ_TAPE_STORE_ONES)
        stored = LLVMConstAllOnes(g->e.word);
    kj_emit_store(&g->e, stored,
                  kj_emit_offset(&g->e, row_of(g, g->pointers[2], DESTINATION_ROW_BYTES), place), 0,
                  function == KJ_TAPE_STORE_DOUBLE ? sizeof(double) : sizeof(float));
    return x;
}

/* The place of the value whose op's number is in that field. */
static LLVMValueRef value_at(const kj_gpu *g, LLVMValueRef frame, LLVMValueRef record, size_t offset)
{
    return kj_gpu_element(g, frame, kj_gpu_field(g, record, offset), sizeof(double));
}

static void emit_op(const kj_gpu *g, LLVMValueRef op, LLVMValueRef frame)
{
    LLVMValueRef value = read_real(g, op, offsetof(kj_gpu_tape_op, constant));
    LLVMValueRef terms =
        kj_emit_offset(&g->e, g->pointers[0], read_number(g, op, offsetof(kj_gpu_tape_op, terms)));
    kj_gpu_flow loop = kj_gpu_loop(g, kj_gpu_field(g, op, offsetof(kj_gpu_tape_op, term_count)), &value, 1);
    LLVMValueRef term = kj_gpu_element(g, terms, loop.index, sizeof(kj_tape_term));
    LLVMValueRef left = read_real(g, value_at(g, frame, term, offsetof(kj_tape_term, left)), 0);
    LLVMValueRef right = read_real(g, value_at(g, frame, term, offsetof(kj_tape_term, right)), 0);
    value = kj_gpu_fused(g, kj_gpu_op(g, LLVMFMul, read_real(g, term, offsetof(kj_tape_term, factor)), left),
                         right, value);
    kj_gpu_end_loop(g, &loop);

    LLVMValueRef wanted = kj_gpu_field(g, op, offsetof(kj_gpu_tape_op, function));
    LLVMValueRef place = kj_gpu_field(g, op, offsetof(kj_gpu_tape_op, place));
    for (kj_tape_function function = KJ_TAPE_RECIPROCAL; function <= KJ_TAPE_STORE_ONES; function++) {
        kj_gpu_flow guard = kj_gpu_if(g, kj_gpu_is_by(g, LLVMIntEQ, wanted, function), &value, 1);
        value = emit_function(g, function, value, place);
        kj_gpu_end_if(g, &guard);
    }
    kj_emit_store(&g->e, value, value_at(g, frame, op, offsetof(kj_gpu_tape_op, number)), 0, sizeof(double));
}

void kj_emit_tape(const kj_gpu *g)
{
    LLVMValueRef list = kj_emit_offset(&g->e, g->pointers[0], g->numbers[LEVELS]);
    LLVMValueRef frame = row_of(g, kj_emit_offset(&g->e, g->pointers[0], g->numbers[FRAMES]), FRAME_BYTES);
    kj_gpu_flow levels = kj_gpu_loop(g, read_number(g, list, 0), NULL, 0);
    LLVMValueRef level = kj_gpu_element(g, list, levels.index, sizeof(uint64_t));
    LLVMValueRef first = kj_gpu_op(g, LLVMAdd, read_number(g, level, sizeof(uint64_t)), g->thread);
    LLVMValueRef end =
        kj_gpu_op_by(g, LLVMAdd, read_number(g, level, 2 * sizeof(uint64_t)), kj_low_bits(g->thread_bits));
    kj_gpu_flow turns =
        kj_gpu_loop(g, kj_gpu_op_by(g, LLVMLShr, kj_gpu_op(g, LLVMSub, end, first), g->thread_bits), NULL, 0);
    LLVMValueRef index = kj_gpu_op(g, LLVMAdd, first, kj_gpu_op_by(g, LLVMShl, turns.index, g->thread_bits));
    emit_op(g, kj_gpu_element(g, g->pointers[0], index, sizeof(kj_gpu_tape_op)), frame);
    kj_gpu_end_loop(g, &turns);
    kj_gpu_barrier(g);
    kj_gpu_end_loop(g, &levels);
}
