/* The differentiator that runs one routine over all of a circuit's qubits. */
#include <string.h>

#include "execute/measure/readout.h"
#include "ir/structure.h"
#include "runtime/api/state_input.h"
#include "runtime/differentiator.h"
#include "runtime/system/buffers.h"
#include "runtime/system/memory_limits.h"
#include "support/bits.h"

typedef struct adjoint {
    kj_differentiator differentiator;
    const kj_context *context;
    const kj_terms *terms;
    kj_sited circuit;
    /* The sites of ops come first. Each of the others is a real number of the initial state. */
    uint32_t op_sites, state_sites;
    uint64_t *parts;
    kj_routine_slot routines[KJ_MODES][2];
} adjoint;

static kj_status check_states(const adjoint *a, kj_mode mode, kj_error **error)
{
    return kj_check_store(a->context, a->circuit.ir.qubits, (double)kj_bit(kj_mode_qubits(mode)), error);
}

/* A given state is padded with the extra qubits, and then changed in place, so the routine keeps it. */
static kj_status find_routine(adjoint *a, kj_mode mode, bool given, kj_routine **routine, kj_error **error)
{
    kj_routine_slot *slot = &a->routines[mode][given];
    *routine = *slot;
    if (*routine)
        return KJ_OK;
    KJ_TRY(check_states(a, mode, error));
    kj_derivative_shape shape = {&a->circuit, a->op_sites, &a->terms->strings, mode, given, a->state_sites};
    kj_ir ir = {0};
    if (!kj_differentiate(&shape, &ir)) {
        kj_ir_release(&ir);
        return kj_out_of_memory(error);
    }
    KJ_TRY(kj_routine_create(a->context, &ir, given ? KJ_GIVEN | KJ_KEEP : 0, routine, error));
    *routine = kj_routine_publish(slot, *routine);
    return KJ_OK;
}

/* Makes the run count its rows from 0, as the weights and tangents do, and binds those. */
static void bind_extras(const adjoint *a, const kj_derivation *d, kj_batch *batch, kj_binding *bindings)
{
    uint32_t count = batch->binding_count, element = a->circuit.ir.elements;
    for (uint32_t i = 0; i < count; i++) {
        bindings[i] = batch->bindings[i];
        if (bindings[i].count)
            bindings[i].values += batch->first_row * bindings[i].stride;
    }
    if (kj_takes_weights(d->mode)) {
        bindings[count++] =
            (kj_binding){d->weights.values, (uint64_t)d->weights.stride, element, kj_string_count(a->terms)};
        element += kj_string_count(a->terms);
    }
    if (kj_takes_tangents(d->mode))
        bindings[count++] =
            (kj_binding){d->tangents.values, (uint64_t)d->tangents.stride, element, a->op_sites};
    *batch = (kj_batch){0, batch->rows, bindings, count, kj_batch_initial(batch, 0), batch->initial_stride};
}

static void start_states(const adjoint *a, const kj_derivation *d, const kj_batch *batch, uint64_t row,
                         char *states)
{
    const kj_settings *settings = &a->context->options.settings;
    size_t bytes = kj_amplitude_bytes(settings) * kj_bit(a->circuit.ir.qubits);
    memcpy(states, kj_batch_initial(batch, row), bytes);
    memset(states + bytes, 0, (bytes << kj_mode_qubits(d->mode)) - bytes);
    for (uint32_t i = 0; kj_takes_tangents(d->mode) && i < a->state_sites; i++)
        kj_state_add(states + bytes, settings->single, a->parts[i],
                     kj_row(d->tangents, row)[a->op_sites + i]);
}

/* With every op undone, the adjoint states are half the gradient by the initial state, and half its change.
 */
static void collect_outputs(const adjoint *a, kj_mode mode, const double *outputs, const char *states,
                            double *result)
{
    kj_blocks blocks = kj_mode_blocks(mode, kj_string_count(a->terms), a->op_sites);
    kj_state state = {states, a->circuit.ir.qubits, a->context->options.settings.single};
    uint64_t start = kj_bit(state.qubits + kj_mode_qubits(mode) - 1);
    for (int block = 0; block < 2; block++) {
        uint32_t count = block ? blocks.second : blocks.first;
        memcpy(result, outputs, count * sizeof *result);
        result += count, outputs += count;
        if (!(block ? blocks.second_by_site : blocks.first_by_site))
            continue;
        for (uint32_t i = 0; i < a->state_sites; i++)
            *result++ = 2 * kj_state_part(state, start + a->parts[i] / 2, a->parts[i] % 2);
        start += kj_bit(state.qubits);
    }
}

static kj_status run_from_states(const adjoint *a, const kj_routine *routine, const kj_run *run,
                                 const kj_derivation *d, kj_error **error)
{
    KJ_TRY(kj_check_whole_states(a->context, a->circuit.ir.qubits, (double)kj_bit(kj_mode_qubits(d->mode)),
                                 error));
    kj_blocks narrow = kj_mode_blocks(d->mode, kj_string_count(a->terms), a->op_sites);
    kj_blocks wide = kj_mode_blocks(d->mode, kj_string_count(a->terms), a->circuit.chain.site_count);
    size_t width = (size_t)narrow.first + narrow.second;
    size_t bytes = kj_amplitude_bytes(&a->context->options.settings) *
                   kj_bit(a->circuit.ir.qubits + kj_mode_qubits(d->mode));
    uint64_t rows = kj_slice_rows(run, (double)bytes);
    char *states = kj_buffer_acquire(rows * bytes);
    double *outputs = kj_buffer_acquire(rows * width * sizeof *outputs);
    kj_status status = states && outputs ? KJ_OK : kj_out_of_memory(error);
    kj_share share = kj_share_take(run);
    for (uint64_t first = 0; status == KJ_OK && first < run->batch.rows; first += rows) {
        kj_run slice = *run;
        slice.batch = kj_batch_slice(run->batch, first, rows);
        for (uint64_t i = 0; i < slice.batch.rows; i++)
            start_states(a, d, &run->batch, first + i, states + i * bytes);
        /* The initial states are found by the row's number, so the slice is counted from 0 again. */
        kj_binding *bindings = (kj_binding *)slice.batch.bindings;
        slice.batch = (kj_batch){0, slice.batch.rows, bindings, slice.batch.binding_count, states, bytes};
        kj_share_enter(share, (double)first, (double)slice.batch.rows, (double)run->batch.rows);
        status = kj_routine_run(routine, &slice, states, outputs, error);
        for (uint64_t i = 0; status == KJ_OK && i < slice.batch.rows; i++)
            collect_outputs(a, d->mode, outputs + i * width, states + i * bytes,
                            d->outputs + (first + i) * ((size_t)wide.first + wide.second));
        for (uint32_t i = 0; i < slice.batch.binding_count; i++)
            if (bindings[i].count)
                bindings[i].values += slice.batch.rows * bindings[i].stride;
    }
    kj_buffer_release(outputs);
    kj_buffer_release(states);
    return status;
}

/* Takes from each overlap the part that only changes the global phase. */
static void finish_metric(uint32_t sites, const double *tangents, double *outputs)
{
    double phase = 0;
    for (uint32_t i = 0; i < sites; i++)
        phase += tangents[i] * outputs[sites + i];
    for (uint32_t i = 0; i < sites; i++)
        outputs[i] = outputs[i] / 2 - phase * outputs[sites + i];
}

static kj_status run_adjoint(kj_differentiator *self, const kj_run *run, const kj_derivation *d,
                             kj_error **error)
{
    adjoint *a = (adjoint *)self;
    if (d->mode == KJ_MODE_METRIC && a->state_sites)
        return kj_fail(error, KJ_INVALID, "the metric is by angles, so wrt cannot name the state input");
    kj_routine *routine;
    KJ_TRY(find_routine(a, d->mode, run->batch.initial, &routine, error));
    kj_binding *bindings = kj_allocate(run->batch.binding_count + 2, sizeof *bindings);
    if (!bindings)
        return kj_out_of_memory(error);
    kj_run extended = *run;
    bind_extras(a, d, &extended.batch, bindings);
    kj_status status = run->batch.initial
                           ? run_from_states(a, routine, &extended, d, error)
                           : kj_routine_run_summing(routine, &extended, d->outputs, d->summation, error);
    kj_free(bindings);
    kj_blocks blocks = kj_mode_blocks(d->mode, kj_string_count(a->terms), self->chain->site_count);
    uint64_t step = d->summation && d->summation->summed[0] ? d->summation->step : 1;
    for (uint64_t row = 0; status == KJ_OK && d->mode != KJ_MODE_REVERSE && row < run->batch.rows;
         row += step) {
        double *outputs = d->outputs + row * ((size_t)blocks.first + blocks.second);
        if (d->mode == KJ_MODE_METRIC)
            finish_metric(a->op_sites, kj_row(d->tangents, row), outputs);
        else if (d->mode == KJ_MODE_TOTAL || d->mode == KJ_MODE_VARIANCE)
            *outputs /= 2;
    }
    return status;
}

static void release(kj_differentiator *self)
{
    adjoint *a = (adjoint *)self;
    for (size_t i = 0; i < 2 * (size_t)KJ_MODES; i++)
        kj_routine_free(a->routines[i / 2][i % 2]);
    kj_sited_release(&a->circuit);
    kj_free(a->parts);
    kj_free(a);
}

kj_status kj_adjoint_create(const kj_context *context, const kj_ir *ir, const kj_terms *terms,
                            const uint32_t *wrt, uint32_t columns, kj_differentiator **differentiator,
                            kj_error **error)
{
    *differentiator = NULL;
    adjoint *a = kj_allocate(1, sizeof *a);
    if (!a)
        return kj_out_of_memory(error);
    kj_chain *chain = &a->circuit.chain;
    a->differentiator = (kj_differentiator){run_adjoint, release, chain};
    a->context = context;
    a->terms = terms;
    uint32_t extra = ir->state_input ? columns : 0;
    a->parts = kj_allocate(extra, sizeof *a->parts);
    if (!a->parts || !kj_find_sites(ir, wrt, columns, extra, &a->circuit)) {
        release(&a->differentiator);
        return kj_out_of_memory(error);
    }
    a->op_sites = chain->site_count;
    for (uint32_t column = 0; column < extra; column++) {
        if (kj_state_input_part(ir, wrt[column], &a->parts[a->state_sites])) {
            a->state_sites++;
            chain->sites[chain->site_count++] = (kj_site){column, 1};
        }
    }
    *differentiator = &a->differentiator;
    return KJ_OK;
}
