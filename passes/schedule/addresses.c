/* Completes a stage: where each sweep loads and stores, the addresses of its vectors, and its shape.
 *
 * The first sweep loads from the state, through the frame as it was at the start, and the last stores to it,
 * through the frame as it ended. The others stay in the scratch buffer. An address is the exclusive-or of an
 * offset for each set bit of the loop's counter, and strength reduction makes that one operation for each
 * turn. With the offsets A, B and C:
 *
 *     counter    000   001   010     011   100         101   110     111
 *     step             A     A ^ B   A     A ^ B ^ C   A     A ^ B   A
 *
 * The step depends only on the counter's lowest set bit, so a loop of 2^n turns stores n of them. */
#include <string.h>

#include "passes/schedule/planner.h"

static uint64_t address(const kj_planner *p, kj_place place, const uint64_t *rows, uint64_t vector)
{
    uint64_t index = vector & kj_low_bits(p->tile.count);
    if (place == KJ_STATE) {
        index = 0;
        for (uint32_t qubit = p->target.layout.lane_bits; qubit < p->plan->state_qubits; qubit++)
            index |= (uint64_t)kj_parity(rows[qubit] & vector) << qubit;
    }
    return place == KJ_NOWHERE ? 0 : index * 2 * kj_real_bytes(p->target.layout);
}

/* Any basis visits the same points. This one visits them as nearly as it can in the order of their addresses.
 */
static void order_loop(kj_cursor *steps, uint32_t count, bool by_destination)
{
    for (uint32_t end = count; end; end--) {
        uint32_t largest = 0;
        for (uint32_t i = 1; i < end; i++)
            if (by_destination ? steps[i].destination > steps[largest].destination
                               : steps[i].source > steps[largest].source)
                largest = i;
        kj_cursor pivot = steps[largest];
        steps[largest] = steps[end - 1];
        steps[end - 1] = pivot;
        uint32_t bit = kj_highest(by_destination ? pivot.destination : pivot.source);
        for (uint32_t i = 0; i < count; i++)
            if (i != end - 1 && (by_destination ? steps[i].destination : steps[i].source) >> bit & 1)
                kj_cursor_add(&steps[i], &pivot);
    }
}

static void settle_cursors(kj_planner *p, const kj_draft *draft)
{
    kj_cursor *cursors = &p->plan->cursors.items[draft->sweep.first_cursor];
    uint32_t inner = 1U + draft->shape.register_bits;
    for (uint32_t i = 0; i < inner + draft->sweep.loop_bits + p->stage.tile_count_bits; i++) {
        uint64_t vector = cursors[i].source;
        cursors[i].source = address(p, draft->shape.source, p->first_rows, vector);
        cursors[i].destination = address(p, draft->shape.destination, p->rows, vector);
    }
    order_loop(cursors + inner, draft->sweep.loop_bits, draft->shape.destination == KJ_STATE);
}

/* Shares the next tile's addresses among the later sweeps, so that memory works while they compute. */
static void plan_prefetch(kj_planner *p)
{
    const kj_draft *whole = &p->drafts.items[p->stage.writes ? p->drafts.count - 1 : 0];
    const kj_cursor *cursors = &p->plan->cursors.items[whole->sweep.first_cursor];
    uint32_t skipped = p->stage.writes ? 1 : 1U + whole->shape.births;
    uint32_t end = 1 + whole->shape.register_bits + whole->sweep.loop_bits, bits = end - skipped;
    kj_cursor tile[64];
    for (uint32_t i = 0; i < end + p->stage.tile_count_bits; i++)
        tile[i] = (kj_cursor){.source = p->stage.writes ? cursors[i].destination : cursors[i].source};
    const kj_cursor *basis = tile + skipped;
    order_loop(tile + skipped, bits, false);
    if (bits < 2 || basis[0].source != 2 * kj_vector_bytes(p->target.layout))
        return;
    basis++, bits--;
    uint64_t done = 0;
    for (size_t i = p->drafts.count - (p->drafts.count > 3); i-- && done < kj_bit(bits);) {
        kj_draft *draft = &p->drafts.items[i];
        if (draft->narrowed)
            continue;
        kj_cursor *origin = &p->plan->cursors.items[draft->sweep.first_cursor];
        kj_cursor *outer = origin + 1 + draft->shape.register_bits + draft->sweep.loop_bits;
        uint32_t taken = KJ_MIN(draft->sweep.loop_bits, kj_lowest(done | kj_bit(bits)));
        draft->shape.prefetches = true;
        origin->ahead = tile[0].source;
        KJ_EACH_BIT (bit, done)
            origin->ahead ^= basis[bit].source;
        for (uint32_t bit = 0; bit < taken; bit++)
            (outer - taken)[bit].ahead = basis[bit].source;
        for (uint32_t bit = 0; bit < p->stage.tile_count_bits; bit++)
            outer[bit].ahead = tile[end + bit].source;
        done += kj_bit(taken);
    }
}

static bool find_shape(kj_planner *p, kj_draft *draft)
{
    struct {
        kj_shape shape;
        kj_form forms[64];
    } key;
    kj_plan *plan = p->plan;
    size_t bytes = draft->shape.form_count * sizeof(kj_form);
    key.shape = draft->shape;
    key.shape.first_form = 0;
    if (bytes)
        memcpy(key.forms, p->forms.items + draft->shape.first_form, bytes);
    draft->sweep.shape = kj_table_add(&p->shapes, &key, sizeof key.shape + bytes);
    if (draft->sweep.shape != plan->shapes.count)
        return draft->sweep.shape != KJ_NOT_FOUND;
    key.shape.first_form = (uint32_t)plan->forms.count;
    return KJ_PUSH(plan->shapes, key.shape) && KJ_RESERVE(plan->forms, key.shape.form_count + 1) &&
           KJ_APPEND(plan->forms, key.forms, key.shape.form_count);
}

bool kj_finish_stage(kj_planner *p, bool stores)
{
    kj_plan *plan = p->plan;
    kj_stage *stage = &p->stage;
    bool moved = memcmp(p->rows, p->first_rows, sizeof p->rows) != 0, changes = moved;
    for (size_t i = 0; i < p->drafts.count; i++)
        changes |= p->drafts.items[i].writes;
    stage->writes = stores && changes;
    stage->tile_count_bits = p->space.count - p->space.inner;
    stage->first_sweep = (uint32_t)plan->sweeps.count;
    stage->sweep_count = (uint32_t)p->drafts.count;
    kj_narrow_sweeps(p, moved);
    for (size_t i = 0; i < p->drafts.count; i++) {
        kj_draft *draft = &p->drafts.items[i];
        draft->shape.source = i && !stage->in_place ? KJ_SCRATCH : KJ_STATE;
        if (stage->in_place)
            draft->shape.destination = draft->writes ? KJ_STATE : KJ_NOWHERE;
        else if (i + 1 == p->drafts.count)
            draft->shape.destination = stage->writes ? KJ_STATE : KJ_NOWHERE;
        else
            draft->shape.destination = !i || draft->writes ? KJ_SCRATCH : KJ_NOWHERE;
        settle_cursors(p, draft);
    }
    if (p->drafts.count && !stage->in_place && p->target.cached_qubits && stage->tile_count_bits &&
        p->space.count + p->target.layout.lane_bits > p->target.cached_qubits)
        plan_prefetch(p);
    for (size_t i = 0; i < p->drafts.count; i++) {
        kj_draft *draft = &p->drafts.items[i];
        /* Counting up clears every bit below the one that it sets. */
        kj_cursor *steps = &plan->cursors.items[draft->sweep.first_cursor + 1 + draft->shape.register_bits];
        for (uint32_t bit = 1; bit < draft->sweep.loop_bits; bit++)
            kj_cursor_add(&steps[bit], &steps[bit - 1]);

        if (!find_shape(p, draft) || !KJ_PUSH(plan->sweeps, draft->sweep))
            return false;
        stage->work += (double)kj_shape_work(plan, &plan->shapes.items[draft->sweep.shape]) *
                       kj_sweep_turns(stage, &draft->sweep);
    }
    plan->tile_qubits = KJ_MAX(plan->tile_qubits, p->tile.count);
    stage->coefficient_bytes = p->coefficient_bytes;
    plan->coefficient_bytes = KJ_MAX(plan->coefficient_bytes, p->coefficient_bytes);
    plan->sum_bytes = KJ_MAX(plan->sum_bytes, p->sum_bytes);
    return true;
}
