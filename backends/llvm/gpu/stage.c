/* A stage's own kernel. Each sweep's loop becomes the threads of a block, so the code is nearly straight:
 * load, apply the actions as the processor does, store, and wait at a barrier before the next sweep.
 *
 * An offset is a linear map, over GF(2), of the bits of the thread's number and the tile's, and here that map
 * is a constant. If the thread's three bits have the steps 16, 32 and 256, the offset is
 *
 *     (thread << 4 & 0x30) ^ (thread << 6 & 0x100)
 *
 * with one term for each diagonal of the matrix. Where that would take more terms than there are bits, each
 * bit selects its own step instead. */
#include <string.h>

#include "backends/llvm/gpu/generate.h"
#include "backends/llvm/gpu/sums.h"
#include "support/bits.h"

enum { SOURCE, DESTINATION, SELECTOR };
enum { FIRST_BLOCK, STATE_BYTES, TABLE_BYTES, WARPS, STAGE_BYTES };
enum { MAX_TURNS = 2 };

kj_tile kj_emit_tile(const kj_gpu *g, LLVMValueRef tile_count_bits, uint32_t scratch_bytes)
{
    kj_tile tile = {.number = kj_gpu_op(g, LLVMAdd, g->block, g->numbers[FIRST_BLOCK]),
                    .stage = g->pointers[1]};
    LLVMValueRef row = kj_gpu_op(g, LLVMLShr, tile.number, tile_count_bits);
    tile.state = kj_emit_offset(&g->e, g->pointers[0], kj_gpu_op(g, LLVMMul, row, g->numbers[STATE_BYTES]));
    tile.tables = kj_emit_offset(
        &g->e, tile.stage,
        kj_gpu_op(g, LLVMAdd, kj_gpu_op(g, LLVMMul, row, g->numbers[TABLE_BYTES]), g->numbers[STAGE_BYTES]));
    tile.scratch = scratch_bytes ? kj_gpu_tile_memory(g, scratch_bytes) : NULL;
    return tile;
}

static LLVMValueRef weigh_sums(const kj_gpu *g, const kj_summands *s, LLVMValueRef weights)
{
    LLVMValueRef zero = LLVMConstNull(g->e.vector), total = NULL;
    for (uint32_t i = 0; i < KJ_MAX_REGISTERS; i++) {
        if (!s->sums[i])
            continue;
        LLVMValueRef bits = kj_gpu_op(g, LLVMLShr, weights, s->classes[i]);
        LLVMValueRef negated = LLVMBuildFNeg(g->e.builder, s->sums[i], "");
        LLVMValueRef term = kj_gpu_select(g, kj_gpu_has(g, bits, 1 << KJ_MAX_REGISTERS), negated, s->sums[i]);
        term = kj_gpu_select(g, kj_gpu_has(g, bits, 1), term, zero);
        total = total ? kj_gpu_op(g, LLVMFAdd, total, term) : term;
    }
    return total ? total : zero;
}

/* No atomic adds: the order of a sum is fixed, so a result repeats to the bit. */
void kj_emit_results(kj_gpu *g, const kj_tile *tile, const kj_summands *s)
{
    const kj_emitter *e = &g->e;
    LLVMValueRef factor =
        kj_emit_load(e, e->vector, kj_emit_offset(e, tile->tables, s->table), 0, kj_real_bytes(e->layout));
    LLVMValueRef weights = kj_emit_offset(e, tile->stage, s->weights);
    LLVMValueRef item = kj_gpu_op(g, LLVMAdd, kj_gpu_op(g, LLVMMul, g->block, g->threads), g->thread);
    kj_gpu_flow loop = kj_gpu_loop(g, s->results, NULL, 0);
    LLVMValueRef which = kj_gpu_op(g, LLVMAdd, kj_gpu_op(g, LLVMMul, loop.index, s->indices), s->index);
    LLVMValueRef own = kj_emit_load(e, e->word, kj_gpu_element(g, weights, which, sizeof(uint32_t)), 0, 4);
    LLVMValueRef sum = kj_gpu_warp_sum(g, weigh_sums(g, s, own));

    LLVMValueRef lane = kj_gpu_op_by(g, LLVMAnd, g->thread, kj_low_bits(KJ_WARP_BITS));
    kj_gpu_flow leader = kj_gpu_if(g, kj_gpu_is_by(g, LLVMIntEQ, lane, 0), NULL, 0);
    LLVMValueRef place =
        kj_gpu_op(g, LLVMMul, kj_gpu_op(g, LLVMAdd, s->first_result, loop.index), g->numbers[WARPS]);
    place = kj_gpu_op(g, LLVMAdd, place, kj_gpu_op_by(g, LLVMLShr, item, KJ_WARP_BITS));
    sum = kj_gpu_widen(g, kj_gpu_op(g, LLVMFMul, sum, factor));
    kj_emit_store(e, sum, kj_gpu_element(g, g->pointers[2], place, sizeof(double)), 0, sizeof(double));
    kj_gpu_end_if(g, &leader);
    kj_gpu_end_loop(g, &loop);
}

/* Adds a matrix times `bits`, by its diagonals or by its columns, whichever are fewer. */
static LLVMValueRef add_map(const kj_gpu *g, LLVMValueRef sum, LLVMValueRef bits, const kj_gpu_step *steps,
                            uint32_t count, int word)
{
    uint64_t diagonals[128] = {0}; /* from a shift right by 64 */
    uint32_t diagonal_count = 0, column_count = 0;
    for (uint32_t i = 0; i < count; i++) {
        column_count += steps[i].words[word] != 0;
        KJ_EACH_BIT (bit, steps[i].words[word]) {
            diagonal_count += !diagonals[64 + bit - i];
            diagonals[64 + bit - i] |= kj_bit(bit);
        }
    }
    bool by_columns = column_count < diagonal_count;
    LLVMTypeRef type = LLVMTypeOf(sum);
    bits = count > 32 || type == g->e.wide ? bits : kj_gpu_cast(g, bits, type);
    for (uint32_t i = 0; i < (by_columns ? count : KJ_LENGTH(diagonals)); i++) {
        uint64_t mask = by_columns ? steps[i].words[word] : diagonals[i];
        if (!mask)
            continue;
        LLVMValueRef term;
        if (by_columns) {
            term = kj_gpu_select(g, kj_gpu_has(g, bits, kj_bit(i)), LLVMConstInt(type, mask, false),
                                 LLVMConstNull(type));
        } else {
            term = i < 64 ? kj_gpu_op_by(g, LLVMLShr, bits, 64 - i) : kj_gpu_op_by(g, LLVMShl, bits, i - 64);
            term = kj_gpu_op_by(g, LLVMAnd, kj_gpu_cast(g, term, type), mask);
        }
        sum = kj_gpu_op(g, LLVMXor, sum, term);
    }
    return sum;
}

typedef struct sweeping {
    kj_gpu *g;
    const kj_gpu_stage *stage;
    kj_tile tile;
    const kj_gpu_sweep *sweep;
    const kj_gpu_step *steps;
    LLVMValueRef thread, cursor;
} sweeping;

/* A GPU's integers have 32 bits, so that is the size of any cursor that fits. */
static LLVMValueRef find_cursor(const sweeping *s, int word)
{
    const kj_gpu *g = s->g;
    const kj_gpu_step *threads = s->steps + KJ_THREAD_STEPS, *tiles = threads + s->sweep->thread_bits;
    uint64_t reach = 0;
    for (const kj_gpu_step *step = s->steps; step < tiles + s->stage->tile_count_bits; step++)
        reach |= step->words[word];
    LLVMValueRef cursor = LLVMConstInt(reach >> 32 ? g->e.wide : g->e.word, s->steps->words[word], false);
    cursor = add_map(g, cursor, s->tile.number, tiles, s->stage->tile_count_bits, word);
    return add_map(g, cursor, g->thread, threads, s->sweep->thread_bits, word);
}

static LLVMValueRef find_register(const sweeping *s, LLVMValueRef cursor, int word, uint64_t r)
{
    uint64_t offset = 0;
    KJ_EACH_BIT (bit, r)
        offset ^= s->steps[KJ_REGISTER_STEPS + bit].words[word];
    uint32_t place = word == SOURCE ? s->sweep->source : s->sweep->destination;
    return kj_gpu_element(s->g, place == KJ_STATE ? s->tile.state : s->tile.scratch,
                          kj_gpu_op_by(s->g, LLVMXor, cursor, offset), 1);
}

/* Threads that a young state has no work for hold zeros, which add nothing to a sum. */
static LLVMValueRef has_work(const sweeping *s)
{
    return s->sweep->thread_bits == s->stage->thread_bits
               ? NULL
               : kj_gpu_is_by(s->g, LLVMIntULT, s->g->thread, kj_bit(s->sweep->thread_bits));
}

static void apply_action(sweeping *s, const kj_gpu_action *action)
{
    kj_gpu *g = s->g;
    g->e.table = action->table;
    kj_emit_action(&g->e, &action->form, 0);
    if (action->form.kind != KJ_FORM_EXPECT)
        return;
    LLVMValueRef index = kj_emit_index(&g->e, &action->form);
    kj_summands summands = {
        kj_gpu_number(g, action->table),        kj_gpu_number(g, action->weights),
        kj_gpu_number(g, action->first_result), kj_gpu_number(g, action->results),
        kj_gpu_number(g, action->indices),      .index = index ? index : kj_gpu_number(g, 0)};
    for (uint32_t class = 0; class < 1U << action->form.class_bits; class++) {
        summands.sums[class] = g->e.class_sums[class];
        summands.classes[class] = LLVMConstInt(g->e.word, class, false);
    }
    kj_emit_results(g, &s->tile, &summands);
}

static void load_and_apply(sweeping *s)
{
    kj_gpu *g = s->g;
    const kj_gpu_sweep *sweep = s->sweep;
    s->cursor = find_cursor(s, SOURCE);
    kj_registers loaded = kj_gpu_zeros(g);
    kj_gpu_flow guard = kj_gpu_if(g, has_work(s), loaded.parts, KJ_MAX_CARRIED);
    KJ_EACH_BIT (r, sweep->loaded)
        loaded.of[r] = kj_gpu_load(g, find_register(s, s->cursor, SOURCE, r));
    kj_gpu_end_if(g, &guard);
    for (size_t r = 0; r < KJ_MAX_REGISTERS; r++)
        g->e.registers[r] = sweep->loaded >> r & 1 ? loaded.of[r] : (kj_complex){0};

    g->e.selector = kj_gpu_cast(g, find_cursor(s, SELECTOR), g->e.wide);
    const kj_gpu_action *actions = kj_gpu_part(s->stage, sweep->actions);
    for (uint32_t i = 0; i < sweep->action_count; i++)
        apply_action(s, &actions[i]);
}

static void store(const sweeping *s, const kj_complex *registers)
{
    const kj_gpu_sweep *sweep = s->sweep;
    if (!sweep->stored)
        return;
    kj_gpu_flow guard = kj_gpu_if(s->g, has_work(s), NULL, 0);
    bool stays = !sweep->moves && sweep->source == KJ_SCRATCH && sweep->destination == KJ_SCRATCH;
    LLVMValueRef cursor = stays ? s->cursor : find_cursor(s, DESTINATION);
    KJ_EACH_BIT (r, sweep->stored)
        kj_gpu_store(s->g, registers[r], find_register(s, cursor, DESTINATION, r));
    kj_gpu_end_if(s->g, &guard);
}

/* The rest of this file takes each turn for a thread of its own. */
static void begin_turn(const sweeping *s, LLVMValueRef turn)
{
    s->g->thread = kj_gpu_op(s->g, LLVMOr, s->thread, kj_gpu_op_by(s->g, LLVMShl, turn, s->g->thread_bits));
}

static void emit_sweep(sweeping *s)
{
    kj_gpu *g = s->g;
    uint32_t turns = 1U << (s->stage->thread_bits - g->thread_bits);
    if (turns > 1 && !s->sweep->moves) {
        kj_gpu_flow loop = kj_gpu_loop(g, kj_gpu_number(g, turns), NULL, 0);
        begin_turn(s, loop.index);
        load_and_apply(s);
        store(s, g->e.registers);
        kj_gpu_end_loop(g, &loop);
        return;
    }
    /* A sweep that moves must finish all its loads first. */
    kj_complex results[MAX_TURNS][KJ_MAX_REGISTERS];
    for (uint32_t turn = 0; turn < turns; turn++) {
        begin_turn(s, kj_gpu_number(g, turn));
        load_and_apply(s);
        memcpy(results[turn], g->e.registers, sizeof *results);
    }
    if (s->sweep->moves && s->sweep->stored)
        kj_gpu_barrier(g);
    for (uint32_t turn = 0; turn < turns; turn++) {
        begin_turn(s, kj_gpu_number(g, turn));
        store(s, results[turn]);
    }
}

/* Whether the entries of its matrices leave registers for a second block. */
static bool can_share(const kj_gpu *g, const kj_gpu_stage *stage)
{
    const kj_gpu_sweep *sweeps = kj_gpu_part(stage, sizeof *stage);
    for (uint32_t i = 0; i < stage->sweep_count; i++) {
        const kj_gpu_action *actions = kj_gpu_part(stage, sweeps[i].actions);
        for (uint32_t j = 0; j < sweeps[i].action_count; j++) {
            const kj_form *form = &actions[j].form;
            uint32_t most_targets =
                g->target.single || (form->mesh.used && stage->thread_bits == g->thread_bits) ? 2 : 1;
            if (form->kind == KJ_FORM_MATRIX && form->targets > most_targets)
                return false;
        }
    }
    return true;
}

void kj_emit_stage(kj_gpu *g, const kj_gpu_stage *stage)
{
    const kj_gpu_sweep *sweeps = kj_gpu_part(stage, sizeof *stage);
    kj_gpu_share_registers(g, can_share(g, stage) ? 2 : 1);
    sweeping s = {g, stage, .thread = g->thread,
                  .tile = kj_emit_tile(g, kj_gpu_number(g, stage->tile_count_bits), stage->scratch_bytes)};
    g->e.coefficients = s.tile.tables;
    g->threads = kj_gpu_number(g, kj_bit(stage->thread_bits));
    for (uint32_t i = 0; i < stage->sweep_count; i++) {
        s.sweep = &sweeps[i];
        s.steps = kj_gpu_part(stage, s.sweep->steps);
        if (i)
            kj_gpu_barrier(g);
        emit_sweep(&s);
    }
}
