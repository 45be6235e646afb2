#include "runtime/engines/statevector/outputs.h"

#include "runtime/system/buffers.h"
#include "support/bits.h"

enum { FEW_BINDINGS = 8 };

/* The routine's numbers, from a run's. If it has tags, they are gathered in `room`, which then moves on. */
static const double *link_numbers(const kj_linkage *linkage, const double *numbers, double **room)
{
    if (!linkage->tag_count)
        return numbers ? numbers + linkage->first_number : NULL;
    double *gathered = kj_take(room, linkage->tag_count);
    for (uint32_t i = 0; i < linkage->tag_count; i++) {
        double tag = linkage->tags[i];
        gathered[i] = tag > 0 ? numbers[(size_t)tag - 1] : 0 - numbers[(size_t)-tag - 1];
    }
    return gathered;
}

static bool starts_set(const kj_run *run, uint64_t row)
{
    return !row || run->row_numbers[row] != run->row_numbers[row - 1];
}

kj_status kj_run_linked(const kj_linkage *linkage, const kj_run *run, const kj_batch *batch, void *states,
                        bool held, double *outputs, kj_summation *summation, kj_error **error)
{
    kj_work work = {*batch, run->numbers, states, outputs, run->team, run->tables, run->trace, NULL};
    uint64_t own_rows = run->row_numbers ? batch->rows : 0, sets = batch->rows > 0;
    for (uint64_t row = 1; row < own_rows; row++)
        sets += starts_set(run, row);
    double *memory = NULL;
    if (own_rows || (sets && linkage->tag_count)) {
        memory = kj_buffer_acquire((own_rows + sets * linkage->tag_count) * sizeof *memory);
        if (!memory)
            return kj_out_of_memory(error);
    }
    double *room = memory;
    if (own_rows) {
        const double **own = (const double **)kj_take(&room, own_rows);
        for (uint64_t row = 0; row < own_rows; row++)
            own[row] =
                starts_set(run, row) ? link_numbers(linkage, run->row_numbers[row], &room) : own[row - 1];
        work.row_numbers = own;
        work.numbers = *own;
    } else if (sets) {
        work.numbers = link_numbers(linkage, run->numbers, &room);
    }
    kj_status status = kj_routine_run(linkage->routine, run->context, &work, held, summation, error);
    kj_buffer_release(memory);
    return status;
}

/* The run's results, if they lie just as the routine's outputs do; or else NULL. */
static double *find_packed(const kj_linkage *linkage, const kj_run *run)
{
    double *first = NULL;
    size_t length = 0;
    for (kj_result result = 0; result < KJ_RESULTS; result++) {
        kj_results results = run->results[result];
        if (!kj_readouts[linkage->readout].extents[result])
            continue;
        first = first ? first : results.values;
        if (!results.values || results.values != first + length || results.stride != linkage->outputs)
            return NULL;
        length += kj_result_length(linkage->readout, result, linkage->strings, linkage->sites);
    }
    return length == linkage->outputs ? first : NULL;
}

/* Makes one row of outputs into results, as kj_differentiate says. */
static void finish_row(const kj_linkage *linkage, const kj_run *run, uint64_t row, double *outputs)
{
    if (linkage->readout == KJ_READ_GRADIENT) {
        outputs[0] /= 2;
    } else if (linkage->readout == KJ_READ_SUM_VARIANCE) {
        outputs[0] = KJ_MAX(outputs[1] - outputs[0] * outputs[0] / 4, 0);
    } else if (linkage->readout == KJ_READ_METRIC_PRODUCT) {
        /* Each overlap loses the part that only changes the global phase. */
        const double *means = outputs + linkage->sites;
        double phase = 0;
        for (uint32_t i = 0; i < linkage->sites; i++)
            phase += kj_row(run->tangents, row)[i] * means[i];
        for (uint32_t i = 0; i < linkage->sites; i++)
            outputs[i] = outputs[i] / 2 - phase * means[i];
    }
}

/* The cotangent and the tangent are further elements of the routine. */
static kj_batch bind_vectors(const kj_linkage *linkage, const kj_run *run, kj_binding *bindings)
{
    const kj_readout_traits *traits = &kj_readouts[linkage->readout];
    kj_batch batch = kj_batch_rebase(&run->batch, bindings);
    uint32_t element = linkage->elements;
    if (traits->takes_cotangents) {
        bindings[batch.binding_count++] =
            (kj_binding){run->cotangents.values, (uint64_t)run->cotangents.stride, element, linkage->strings};
        element += linkage->strings;
    }
    if (traits->takes_tangents)
        bindings[batch.binding_count++] =
            (kj_binding){run->tangents.values, (uint64_t)run->tangents.stride, element, linkage->sites};
    return batch;
}

kj_status kj_run_outputs(const kj_linkage *linkage, const kj_run *run, void *states, bool held,
                         kj_error **error)
{
    double *packed = find_packed(linkage, run);
    if (packed && linkage->readout == KJ_READ_EXPECTATIONS)
        return kj_run_linked(linkage, run, &run->batch, states, held, packed, NULL, error);

    uint64_t rows = run->batch.rows;
    size_t count = (size_t)run->batch.binding_count + 2;
    kj_binding few[FEW_BINDINGS],
        *bindings = count > FEW_BINDINGS ? kj_allocate(count, sizeof *bindings) : few;
    double *outputs = packed ? packed : kj_buffer_acquire(rows * linkage->outputs * sizeof *outputs);
    kj_summation *summation = packed ? run->summation : NULL;
    kj_status status = bindings && outputs ? KJ_OK : kj_out_of_memory(error);
    if (status == KJ_OK) {
        kj_batch batch = bind_vectors(linkage, run, bindings);
        status = kj_run_linked(linkage, run, &batch, states, held, outputs, summation, error);
    }
    uint64_t step = summation && summation->summed[0] ? summation->step : 1;
    for (uint64_t row = 0; status == KJ_OK && row < rows; row += step)
        finish_row(linkage, run, row, outputs + row * linkage->outputs);
    double *next = outputs;
    for (kj_result result = 0; status == KJ_OK && !packed && result < KJ_RESULTS; result++) {
        uint32_t length = kj_result_length(linkage->readout, result, linkage->strings, linkage->sites);
        kj_copy_results(run->results[result], (kj_results){kj_take(&next, length), linkage->outputs}, rows,
                        length);
    }
    if (!packed)
        kj_buffer_release(outputs);
    if (bindings != few)
        kj_free(bindings);
    return status;
}
