/* The active part, on a device. A WAVE of shots takes each stage together, as one batch of the backend's.
 *
 * Shots that agree in every sign and outcome so far share a row. Before a stage, each row of the last is
 * copied once for each outcome and set of signs that its shots have. That copy keeps only the outcome's half,
 * and makes room for the coordinates to come. So a stage takes a few launches and two waits, whatever the
 * shots:
 *
 *     row       0  0  0  0
 *     outcome   0  1  0  0
 *     signs     0  0  0  1
 *     new row   0  1  0  2
 */
#include <math.h>

#include "passes/clifford/stages.h"
#include "runtime/engines/clifford/engine.h"
#include "runtime/system/ranks.h"

static uint32_t width_before(const kj_active_part *part, uint32_t stage)
{
    const kj_active_stage *last = stage ? &part->stages.items[stage - 1] : NULL;
    return last ? last->width - kj_stage_measures(last) : 0;
}

kj_status kj_link_stage(const kj_context *context, const kj_active_part *part, uint32_t stage,
                        kj_linkage *linkage, kj_error **error)
{
    kj_ir ir = {0};
    *linkage = (kj_linkage){0};
    if (!part->stages.items[stage].width)
        return KJ_OK;
    if (!kj_write_active_stage(part, &part->stages.items[stage], &ir)) {
        kj_ir_release(&ir);
        return kj_out_of_memory(error);
    }
    *linkage = (kj_linkage){.elements = ir.elements, .outputs = ir.outputs};
    return kj_link_routine(context, &ir, KJ_KEEP | (width_before(part, stage) ? KJ_GIVEN : 0), linkage,
                           error);
}

kj_status kj_active_wave_start(kj_active_wave *wave, const kj_context *context, uint64_t most,
                               kj_error **error)
{
    const kj_active_part *part = wave->part;
    uint64_t amplitudes = kj_states_in_batch(context->backend->store, 0, context->options.settings.single);
    wave->capacity_bits = KJ_MAX(KJ_MIN(kj_highest(amplitudes), part->peak + kj_ceil_log2(most)), part->peak);
    KJ_TRY(kj_check_store(context, wave->capacity_bits, 2, error));
    KJ_TRY(kj_allocate_store(context, wave->capacity_bits, 1, &wave->states, error));
    KJ_TRY(kj_allocate_store(context, wave->capacity_bits, 1, &wave->spare, error));
    wave->stages = kj_allocate(part->stages.count, sizeof *wave->stages);
    wave->shots = kj_allocate(most, sizeof *wave->shots);
    wave->weights = kj_allocate(2 * most, sizeof *wave->weights);
    wave->turns = kj_allocate(part->steps.count, sizeof *wave->turns);
    if (!wave->stages || !wave->shots || !wave->weights || !wave->turns)
        return kj_out_of_memory(error);
    for (uint32_t i = 0; i < part->stages.count; i++)
        KJ_TRY(kj_link_stage(context, part, i, &wave->stages[i], error));
    return KJ_OK;
}

void kj_active_wave_release(kj_active_wave *wave, const kj_context *context)
{
    for (size_t i = 0; wave->stages && i < wave->part->stages.count; i++)
        kj_unlink(&wave->stages[i]);
    context->backend->store->release(wave->spare);
    context->backend->store->release(wave->states);
    void *const owned[] = {wave->stages, wave->shots, wave->weights, wave->turns};
    for (size_t i = 0; i < KJ_LENGTH(owned); i++)
        kj_free(owned[i]);
}

/* What a row of a stage starts from. */
typedef struct row_origin {
    uint32_t row, outcome, signs;
} row_origin;

/* Gives each shot its new row, and fills `origins` with those. False if memory ran out. */
static bool assign_rows(kj_active_wave *wave, uint32_t stage, kj_table *origins)
{
    bool remembers = width_before(wave->part, stage);
    uint64_t most = kj_bit(wave->capacity_bits - wave->part->stages.items[stage].width);
    for (uint64_t i = 0; i < wave->count; i++) {
        kj_wave_shot *shot = &wave->shots[i];
        row_origin origin = {remembers ? shot->row : 0, remembers && shot->outcome, shot->signs};
        if (origins->ends.count == most && kj_table_find(origins, &origin, sizeof origin) == KJ_NOT_FOUND) {
            wave->count = i;
            break;
        }
        shot->row = kj_table_add(origins, &origin, sizeof origin);
        if (shot->row == KJ_NOT_FOUND)
            return false;
    }
    return true;
}

static kj_status fork_rows(kj_active_wave *wave, const kj_run *run, uint32_t stage, const row_origin *origins,
                           uint32_t rows, kj_error **error)
{
    const kj_active_stage *next = &wave->part->stages.items[stage], *last = next - 1;
    kj_row_move *moves = kj_allocate(rows, sizeof *moves);
    if (!moves)
        return kj_out_of_memory(error);
    bool measured = kj_stage_measures(last), single = run->context->options.settings.single;
    for (uint32_t i = 0; i < rows; i++) {
        row_origin origin = origins[i];
        double weight = measured ? wave->weights[2 * origin.row + origin.outcome] : 1;
        moves[i] = (kj_row_move){origin.row, i, {.from = origin.outcome, .weight = weight}};
    }
    kj_held from = {wave->states, 0, last->width, single, 0}, to = {wave->spare, 0, next->width, single, 0};
    wave->states = to.states;
    wave->spare = from.states;
    kj_status status = run->context->backend->store->extract(
        &run->team, to, from, measured ? kj_bit(kj_active_pivot(last->measured)) : 0, moves, rows, error);
    kj_free(moves);
    return status;
}

static kj_status run_rows(kj_active_wave *wave, const kj_run *run, uint32_t number, const row_origin *origins,
                          uint32_t rows, kj_error **error)
{
    const kj_active_stage *stage = &wave->part->stages.items[number];
    const kj_linkage *linkage = &wave->stages[number];
    bool given = width_before(wave->part, number);
    if (given)
        KJ_TRY(fork_rows(wave, run, number, origins, rows, error));
    double *angles = kj_allocate((size_t)rows * linkage->elements, sizeof *angles), *next = angles;
    if (!angles)
        return kj_out_of_memory(error);
    for (uint32_t row = 0; row < rows; row++) {
        kj_find_turns(wave->part, stage, wave->rotors, origins[row].signs, wave->turns);
        for (uint32_t i = stage->first_step; i < stage->end_step; i++)
            *next++ = 2 * carg(wave->turns[i]);
    }
    kj_binding binding = {angles, linkage->elements, 0, linkage->elements};
    uint64_t bytes = kj_state_bytes(stage->width, run->context->options.settings.single);
    kj_batch batch = {0, rows, &binding, 1, given ? wave->states : NULL, bytes};
    kj_status status = kj_run_linked(linkage, run, &batch, wave->states, true, wave->weights, NULL, error);
    kj_free(angles);
    return status;
}

kj_status kj_run_wave_stage(kj_active_wave *wave, const kj_run *run, uint32_t stage, kj_error **error)
{
    kj_table origins = {0};
    kj_status status = assign_rows(wave, stage, &origins) ? KJ_OK : kj_out_of_memory(error);
    if (status == KJ_OK && wave->stages[stage].routine)
        status = run_rows(wave, run, stage, (const row_origin *)origins.bytes.items,
                          (uint32_t)origins.ends.count, error);
    kj_table_release(&origins);
    bool measures = kj_stage_measures(&wave->part->stages.items[stage]);
    for (kj_wave_shot *shot = wave->shots; status == KJ_OK && shot < wave->shots + wave->count; shot++)
        shot->outcome = measures && shot->uniform < kj_chance_of_one(wave->weights + 2 * (size_t)shot->row,
                                                                     run->context->options.settings.single,
                                                                     run->explores);
    return status;
}
