/* The scheduler makes a plan as it would for a processor with one lane. Each stage is then rewritten for a
 * block of threads (turns.h), and serialised as a kj_gpu_stage, which holds no pointer. Those bytes are at
 * once the interpreter's program, the source of the stage's own kernel, and its key, so stages that repeat
 * share them.
 *
 * A tile of 11 qubits whose sweeps have 3 register bits and 8 loop bits becomes a block of 256 threads, with
 * 8 amplitudes each. With two sweeps, the first loads from the state and stores to 32 KiB of shared memory,
 * and the second does the reverse. */
#include "backends/gpu/lower.h"

#include <string.h>

#include "backends/gpu/turns.h"
#include "passes/schedule/schedule.h"
#include "support/bits.h"

/* The interpreter takes one turn in each thread, and has registers for 512 of those. */
enum { MOST_TILE_QUBITS = 12 };

typedef struct stage_lowering {
    kj_plan *plan;
    uint32_t amplitude_bytes;
    const kj_stage *stage;
    kj_gpu_stage header;
    KJ_ARRAY(kj_turns) sweeps;
    KJ_ARRAY(uint32_t) results;
    kj_text bytes;
} stage_lowering;

uint32_t kj_gpu_tile_qubits(bool single, uint64_t shared_bytes, uint64_t threads)
{
    uint32_t fitting =
        KJ_MIN(kj_highest(shared_bytes / (single ? 8 : 16)), kj_highest(threads) + KJ_MAX_REGISTER_BITS);
    return KJ_MIN(fitting, MOST_TILE_QUBITS);
}

static kj_turn_point read_cursor(const stage_lowering *l, const kj_shape *shape, const kj_cursor *cursor)
{
    uint64_t kept = shape->source == KJ_SCRATCH        ? cursor->source
                    : shape->destination == KJ_SCRATCH ? cursor->destination
                                                       : 0;
    return (kj_turn_point){
        {cursor->source, cursor->destination, kept / l->amplitude_bytes, cursor->selector}};
}

static void read_sweep(const stage_lowering *l, const kj_sweep *sweep, kj_turns *turns)
{
    const kj_shape *shape = &l->plan->shapes.items[sweep->shape];
    const kj_cursor *cursor = &l->plan->cursors.items[sweep->first_cursor];
    *turns = (kj_turns){sweep,
                        shape->source,
                        shape->destination,
                        shape->register_bits,
                        shape->births,
                        sweep->loop_bits,
                        .origin = read_cursor(l, shape, cursor++)};
    for (uint32_t bit = 0; bit < shape->register_bits; bit++)
        turns->registers[bit] = read_cursor(l, shape, cursor++);
    /* A loop's steps are running sums of a basis, and so are a basis too. */
    for (uint32_t bit = 0; bit < sweep->loop_bits; bit++)
        turns->threads[bit] = read_cursor(l, shape, cursor++);
    for (uint32_t bit = 0; bit < l->stage->tile_count_bits; bit++)
        turns->tiles[bit] = read_cursor(l, shape, cursor++);
    /* A lone sweep has no places in the scratch buffer, but a copy may need them. */
    for (uint32_t bit = 0; l->stage->sweep_count == 1 && bit < sweep->loop_bits + shape->register_bits; bit++)
        (bit < sweep->loop_bits ? &turns->threads[bit] : &turns->registers[bit - sweep->loop_bits])
            ->words[KJ_KEPT] = kj_bit(bit);
}

static uint32_t count_scratch_bits(const stage_lowering *l)
{
    uint64_t reach = 0;
    for (const kj_turns *turns = l->sweeps.items; turns < l->sweeps.items + l->sweeps.count; turns++) {
        reach |= turns->origin.words[KJ_KEPT];
        for (uint32_t bit = 0; bit < turns->register_bits; bit++)
            reach |= turns->registers[bit].words[KJ_KEPT];
        for (uint32_t bit = 0; bit < turns->thread_bits; bit++)
            reach |= turns->threads[bit].words[KJ_KEPT];
        for (uint32_t bit = 0; bit < l->stage->tile_count_bits; bit++)
            reach |= turns->tiles[bit].words[KJ_KEPT];
    }
    return kj_highest(2 * reach + 1);
}

static bool share_turns(stage_lowering *l)
{
    const kj_sweep *sweeps = &l->plan->sweeps.items[l->stage->first_sweep];
    size_t count = l->stage->sweep_count;
    l->sweeps.count = 0;
    if (!KJ_RESERVE(l->sweeps, count + 2))
        return false;
    kj_turns *turns = l->sweeps.items;
    l->header = (kj_gpu_stage){.thread_bits = KJ_WARP_BITS, .tile_count_bits = l->stage->tile_count_bits};
    for (size_t i = 0; i < count; i++) {
        read_sweep(l, &sweeps[i], &turns[i + 1]);
        l->header.thread_bits = KJ_MAX(l->header.thread_bits, sweeps[i].loop_bits);
    }
    if (kj_coalesce(&turns[1], KJ_LOADED, l->header.thread_bits, &turns[0]))
        count++;
    else
        memmove(turns, turns + 1, count * sizeof *turns);
    if (turns[count - 1].destination == KJ_STATE)
        count += kj_coalesce(&turns[count - 1], KJ_STORED, l->header.thread_bits, &turns[count]);
    l->sweeps.count = count;
    l->header.sweep_count = (uint32_t)count;
    uint32_t scratch_bits = count_scratch_bits(l);
    l->header.scratch_bytes = count > 1 ? l->amplitude_bytes << scratch_bits : 0;
    kj_spread_over_banks(turns, count, scratch_bits, kj_lowest(KJ_LINE_BYTES / l->amplitude_bytes));
    return true;
}

/* Returns the place of that many new zeros, padded so that any part is aligned. */
static uint32_t add_part(stage_lowering *l, size_t bytes)
{
    static const char zeros[16];
    size_t place = l->bytes.bytes.count;
    for (size_t added = 0; added < bytes; added += sizeof zeros)
        kj_text_append(&l->bytes, zeros, sizeof zeros);
    return (uint32_t)place;
}

static void set_part(stage_lowering *l, uint32_t place, size_t index, const void *value, size_t bytes)
{
    if (!l->bytes.failed)
        memcpy(l->bytes.bytes.items + place + index * bytes, value, bytes);
}

static uint32_t find_weights(const kj_plan *plan, const kj_form *form, const kj_member *member,
                             uint32_t index)
{
    uint32_t weights = 0;
    for (uint32_t class = 0; class < 1U << form->class_bits; class++) {
        uint32_t entry = index << form->class_bits | class;
        bool counts = !kj_member_is_idle(plan, member, 0, entry);
        weights |= ((uint32_t)counts | (uint32_t)kj_test_fails(member->sign, entry) << KJ_MAX_REGISTERS)
                   << class;
    }
    return weights;
}

/* The index for a predicate that fails comes last, and nothing counts there. */
static void add_results(stage_lowering *l, const kj_action *action, kj_gpu_action *made)
{
    uint32_t indices = 1U << (action->entry_bits - made->form.class_bits);
    made->table = action->scale;
    made->first_result = (uint32_t)l->results.count;
    made->results = action->member_count;
    made->indices = indices + (made->form.predicate_bits > 0);
    made->weights = add_part(l, (size_t)made->results * made->indices * sizeof(uint32_t));
    for (size_t i = 0; i < action->member_count; i++) {
        const kj_member *member = &l->plan->members.items[action->first_member + i];
        l->bytes.failed |=
            !KJ_PUSH(l->results, l->plan->results.items[l->stage->first_result + member->argument]);
        for (uint32_t index = 0; index < indices; index++)
            set_part(l, made->weights, i * made->indices + index,
                     &(uint32_t){find_weights(l->plan, &made->form, member, index)}, sizeof(uint32_t));
    }
}

static void add_actions(stage_lowering *l, const kj_sweep *sweep, kj_gpu_sweep *made)
{
    const kj_shape *shape = &l->plan->shapes.items[sweep->shape];
    made->action_count = shape->form_count;
    made->actions = add_part(l, shape->form_count * sizeof(kj_gpu_action));
    l->header.action_count += shape->form_count;
    for (uint32_t i = 0; i < shape->form_count; i++) {
        const kj_action *action = &l->plan->actions.items[sweep->first_action + i];
        kj_gpu_action lowered;
        memset(&lowered, 0, sizeof lowered); /* its padding is part of a key */
        lowered.table = action->table;
        lowered.form = l->plan->forms.items[shape->first_form + i];
        for (uint32_t r = 0; r < KJ_MAX_REGISTERS; r++)
            lowered.classes |= (uint32_t)lowered.form.classes[r] << r * KJ_MAX_REGISTER_BITS;
        if (lowered.form.kind == KJ_FORM_EXPECT)
            add_results(l, action, &lowered);
        set_part(l, made->actions, i, &lowered, sizeof lowered);
    }
}

static uint64_t find_offset(const stage_lowering *l, kj_place place, const kj_skew *skew,
                            const kj_turn_point *point, int word)
{
    return place == KJ_SCRATCH ? kj_skew_apply(skew, point->words[KJ_KEPT]) * l->amplitude_bytes
           : place == KJ_STATE ? point->words[word]
                               : 0;
}

static uint32_t add_steps(stage_lowering *l, const kj_turns *turns)
{
    uint32_t tiles = KJ_THREAD_STEPS + turns->thread_bits, count = tiles + l->stage->tile_count_bits;
    uint32_t place = add_part(l, count * sizeof(kj_gpu_step));
    for (uint32_t i = 0; i < count; i++) {
        const kj_turn_point *point = i >= tiles               ? &turns->tiles[i - tiles]
                                     : i >= KJ_THREAD_STEPS   ? &turns->threads[i - KJ_THREAD_STEPS]
                                     : i >= KJ_REGISTER_STEPS ? &turns->registers[i - KJ_REGISTER_STEPS]
                                                              : &turns->origin;
        kj_gpu_step step = {{find_offset(l, turns->source, &turns->loads, point, KJ_LOADED),
                             find_offset(l, turns->destination, &turns->stores, point, KJ_STORED),
                             turns->sweep ? point->words[KJ_SELECTOR] : 0}};
        set_part(l, place, i, &step, sizeof step);
    }
    return place;
}

static bool write_stage(stage_lowering *l)
{
    l->bytes.bytes.count = l->results.count = 0;
    add_part(l, sizeof l->header + l->sweeps.count * sizeof(kj_gpu_sweep));
    for (size_t i = 0; i < l->sweeps.count; i++) {
        const kj_turns *turns = &l->sweeps.items[i];
        kj_gpu_sweep sweep = {turns->source, turns->destination, .thread_bits = turns->thread_bits,
                              .moves = turns->moves, .steps = add_steps(l, turns)};
        for (uint32_t r = 0; r < 1U << turns->register_bits; r++) {
            sweep.loaded |= (uint32_t)!(r & kj_low_bits(turns->births)) << r;
            sweep.stored |= (uint32_t)(turns->destination != KJ_NOWHERE) << r;
        }
        if (turns->sweep)
            add_actions(l, turns->sweep, &sweep);
        set_part(l, sizeof l->header, i, &sweep, sizeof sweep);
    }
    l->header.bytes = (uint32_t)l->bytes.bytes.count;
    l->header.result_count = (uint32_t)l->results.count;
    set_part(l, 0, 0, &l->header, sizeof l->header);
    for (size_t i = 0; i < l->results.count; i++)
        l->plan->results.items[l->stage->first_result + i] = l->results.items[i];
    return !l->bytes.failed;
}

/* In double precision, a thread has registers for a dense matrix or for a second turn, but not for both. */
static uint32_t choose_tile_qubits(const kj_fragment *fragment)
{
    const kj_ir *ir = &fragment->ir;
    if (fragment->settings.tile_qubits)
        return fragment->settings.tile_qubits;
    for (const kj_op *op = ir->ops.items; !fragment->settings.single && op < ir->ops.items + ir->ops.count;
         op++) {
        uint32_t targets = 0;
        for (uint32_t i = 0; i < op->operand_count; i++)
            targets += kj_flips(kj_operands(ir, op)[i]);
        if (targets > 1 && (op->kind == KJ_OP_BLOCK || op->kind == KJ_OP_MATRIX || op->kind == KJ_OP_MAP))
            return KJ_PLAIN_THREAD_BITS + KJ_MAX_REGISTER_BITS;
    }
    return MOST_TILE_QUBITS;
}

static bool schedule(const kj_fragment *fragment, uint32_t tile_qubits, bool defers, kj_plan *plan)
{
    const kj_settings *settings = &fragment->settings;
    kj_target target = {.layout.single = settings->single,
                        .register_bits = KJ_MAX_REGISTER_BITS,
                        .fills_registers = true,
                        .defers = defers,
                        .tile_qubits = tile_qubits};
    /* Any matrix that fits the registers then fits the tile as well, which can therefore never outgrow a
     * block. */
    target.low_qubits =
        KJ_MIN(kj_lowest(KJ_LINE_BYTES / kj_amplitude_bytes(settings)), tile_qubits - KJ_MAX_REGISTER_BITS);
    /* The host factors each row's matrices, and keeps ahead of the device only if a row has many tiles. */
    target.mesh_bits = fragment->ir.qubits >= 2 * tile_qubits ? 0 : UINT32_MAX;
    return kj_schedule(&fragment->ir, settings, fragment->flags, &target, plan);
}

bool kj_gpu_lower(const kj_fragment *fragment, uint32_t most_tile_qubits, bool defers, kj_gpu_plan *plan)
{
    if (!schedule(fragment, KJ_MIN(choose_tile_qubits(fragment), most_tile_qubits), defers, &plan->plan))
        return false;
    stage_lowering l = {&plan->plan, .amplitude_bytes = kj_amplitude_bytes(&fragment->settings)};
    plan->stage_numbers = kj_allocate(l.plan->stages.count, sizeof *plan->stage_numbers);
    bool ok = plan->stage_numbers;
    for (size_t i = 0; ok && i < l.plan->stages.count; i++) {
        l.stage = &l.plan->stages.items[i];
        plan->stage_numbers[i] = KJ_NOT_FOUND;
        if (l.stage->sweep_count && share_turns(&l) && write_stage(&l))
            plan->stage_numbers[i] = kj_table_add(&plan->stages, l.bytes.bytes.items, l.bytes.bytes.count);
        ok = !l.stage->sweep_count || plan->stage_numbers[i] != KJ_NOT_FOUND;
    }
    kj_free(l.sweeps.items);
    kj_free(l.results.items);
    kj_text_release(&l.bytes);
    return ok;
}

void kj_gpu_plan_release(kj_gpu_plan *plan)
{
    kj_plan_release(&plan->plan);
    kj_table_release(&plan->stages);
    kj_free(plan->stage_numbers);
}
