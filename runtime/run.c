#include "runtime/run.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/random.h>

#include "runtime/api/call.h"
#include "runtime/api/program.h"
#include "runtime/api/state_input.h"
#include "runtime/system/buffers.h"
#include "runtime/system/host_states.h"
#include "runtime/system/memory_limits.h"
#include "runtime/system/ranks.h"
#include "support/bits.h"
#include "support/finite.h"

enum { SLICE_BYTES = 1 << 22 };

bool kj_covers(uint64_t length, uint64_t rows, uint64_t stride, uint64_t each)
{
    uint64_t last;
    return !rows ||
           (!__builtin_mul_overflow(rows - 1, stride, &last) && last <= length && each <= length - last);
}

bool kj_find_not_finite(const double *values, uint64_t rows, uint64_t stride, uint32_t each, uint64_t *row,
                        uint32_t *index)
{
    if (!rows || !each || (stride == each && kj_all_finite(values, rows * each)))
        return false;
    for (*row = 0; *row < (stride ? rows : 1); ++*row)
        for (*index = 0; *index < each; ++*index)
            if (!isfinite(values[*row * stride + *index]))
                return true;
    return false;
}

static kj_status refuse_value(const kj_ir *ir, uint32_t element, double value, uint64_t row, bool batched,
                              kj_error **error)
{
    kj_text place = {0};
    kj_ir_element_name(ir, element, &place);
    kj_text_format(&place, "' is %s", isnan(value) ? "NaN" : "infinite");
    if (batched)
        kj_text_format(&place, " in row %" PRIu64, row);
    kj_error_set(error, KJ_INVALID, "the parameter '%s", kj_text_data(&place));
    kj_text_release(&place);
    return KJ_INVALID;
}

static kj_status bind_parameter(const kj_ir *ir, const kj_call *call, size_t index, kj_binding *binding,
                                kj_error **error)
{
    const kj_parameter *parameter = &ir->parameters.items[index];
    uint32_t count = parameter->element_count;
    kj_argument given = index < call->arguments.count ? call->arguments.items[index] : (kj_argument){0};
    *binding = (kj_binding){given.values, given.stride, parameter->first_element, count};
    if (!count)
        return KJ_OK;
    if (!given.bound)
        return kj_fail(error, KJ_INVALID, "the parameter '%s' has no value", parameter->name);
    if (!kj_covers(given.length, call->rows, given.stride, count))
        return kj_fail(error, KJ_INVALID,
                       "the parameter '%s' needs %u value%s for each of %" PRIu64 " rows, %" PRIu64
                       " apart, but has %" PRIu64,
                       parameter->name, count, count == 1 ? "" : "s", call->rows, given.stride, given.length);
    uint64_t row;
    uint32_t i;
    if (kj_find_not_finite(given.values, call->rows, given.stride, count, &row, &i))
        return refuse_value(ir, parameter->first_element + i, given.values[row * given.stride + i], row,
                            given.stride && call->rows > 1, error);
    return KJ_OK;
}

static kj_status check_initial(kj_readout *readout, const kj_call *call, kj_error **error)
{
    const kj_program *program = readout->program;
    uint32_t qubits = program->ir.qubits, size = kj_program_amplitude_bytes(program);
    if (qubits > KJ_MAX_STATE_QUBITS || call->initial_stride % (size / 2) ||
        !kj_covers(call->initial_bytes, call->rows, call->initial_stride, size * kj_bit(qubits)))
        return kj_fail(error, KJ_INVALID,
                       "the initial state needs 2^%u amplitudes of %u bytes for each of %" PRIu64
                       " rows, but has %" PRIu64 " bytes, with rows %" PRIu64 " apart",
                       qubits, size, call->rows, call->initial_bytes, call->initial_stride);
    const kj_store *store = program->context.store;
    if (store->locate && call->rows)
        KJ_TRY(store->locate(call->initial, &readout->starts_in_store, error));
    if (readout->starts_in_store && call->initial_stride % size)
        return kj_fail(error, KJ_INVALID, "initial states on a device must be whole amplitudes apart");
    return KJ_OK;
}

static kj_held initial_state(const kj_readout *readout, uint64_t row)
{
    return (kj_held){(void *)kj_batch_initial(&readout->run.batch, row), 0, readout->program->ir.qubits,
                     readout->program->context.options.settings.single};
}

static uint64_t distinct_initial_rows(const kj_batch *batch)
{
    return batch->initial_stride ? batch->rows : KJ_MIN(batch->rows, 1);
}

static kj_status check_norms(const kj_readout *readout, kj_error **error)
{
    const kj_program *program = readout->program;
    const kj_store *store = readout->starts_in_store ? program->context.store : &kj_host_store;
    /* Loose enough for a state that was made in single precision, or has been through many steps. */
    bool single = program->context.options.settings.single;
    double tolerance = single ? 1e-3 : 1e-5;
    for (uint64_t row = 0; row < distinct_initial_rows(&readout->run.batch); row++) {
        double weight;
        KJ_TRY(store->marginal(&readout->run.team, initial_state(readout, row), NULL, 0, &weight, error));
        if (!(fabs(sqrt(weight) - 1) <= tolerance))
            return kj_fail(error, KJ_INVALID,
                           "the initial state is not normalised: row %" PRIu64 " has norm %g", row,
                           sqrt(weight));
    }
    return KJ_OK;
}

kj_status kj_readout_begin(kj_readout *readout, const kj_program *program, const kj_call *call, bool random,
                           kj_error **error)
{
    static const kj_call plain = {.rows = 1};
    call = call ? call : &plain;
    const kj_ir *ir = &program->ir;
    size_t count = ir->parameters.count;
    *readout = (kj_readout){
        .program = program,
        .watch = {.cancel = &call->cancelled,
                  .progress = call->progress,
                  .context = call->context,
                  .span = 1},
        .bindings = count > KJ_LENGTH(readout->few) ? kj_allocate(count, sizeof(kj_binding)) : readout->few,
        .started = kj_now(),
        .error = error,
    };
    kj_context_begin(&program->context);
    kj_run *run = &readout->run;
    run->batch =
        (kj_batch){0, call->rows, readout->bindings, (uint32_t)count, call->initial, call->initial_stride};
    run->team = (kj_team){&kj_this_machine, program->context.options.threads, &readout->watch,
                          program->context.group, call->stream};
    run->seed = call->seed;
    run->call = call;
    if (!readout->bindings)
        return kj_out_of_memory(error);
    for (size_t i = count; i < call->arguments.count; i++)
        if (call->arguments.items[i].bound)
            return kj_fail(error, KJ_INVALID, "parameter %zu is bound, but the circuit declares %zu", i,
                           count);
    for (size_t i = 0; i < count; i++)
        KJ_TRY(bind_parameter(ir, call, i, &readout->bindings[i], error));
    if (ir->state_input || call->imaginary.bound)
        KJ_TRY(kj_load_state_input(readout, call, error));
    else if (call->initial)
        KJ_TRY(check_initial(readout, call, error));
    if (run->batch.initial)
        KJ_TRY(check_norms(readout, error));
    if (random && !call->seeded && getentropy(&run->seed, sizeof run->seed) != 0)
        return kj_fail(error, KJ_FAILED, "the system gave no entropy for a seed: %s", strerror(errno));
    if (random)
        KJ_TRY(kj_context_share(&program->context, &run->seed, sizeof run->seed, error));
    return kj_watch_stopped(&readout->watch) ? kj_explain(KJ_CANCELLED, error) : KJ_OK;
}

kj_status kj_readout_fetch_initial(kj_readout *readout, kj_error **error)
{
    if (!readout->starts_in_store)
        return KJ_OK;
    const kj_program *program = readout->program;
    kj_batch *batch = &readout->run.batch;
    uint32_t size = kj_program_amplitude_bytes(program);
    uint64_t rows = distinct_initial_rows(batch), bytes = size * kj_bit(program->ir.qubits);
    KJ_TRY(kj_check_states(program->ir.qubits, size, (double)rows, error));
    char *states = readout->states = kj_buffer_acquire(rows * bytes);
    if (!states)
        return kj_out_of_memory(error);
    for (uint64_t row = 0; row < rows; row++)
        KJ_TRY(program->context.store->fetch(&readout->run.team, initial_state(readout, row),
                                             states + row * bytes, error));
    batch->initial = states;
    batch->initial_stride = batch->initial_stride ? bytes : 0;
    readout->starts_in_store = false;
    return KJ_OK;
}

kj_status kj_readout_end(kj_readout *readout, kj_status status)
{
    if (readout->bindings != readout->few)
        kj_free(readout->bindings);
    kj_buffer_release(readout->states);
    status = kj_context_end(&readout->program->context, 0, status, readout->error);
    readout->program->context.usage->total += kj_now() - readout->started;
    return status;
}

kj_status kj_check_length(const kj_run *run, double each, uint64_t length, const char *what, kj_error **error)
{
    double needed = run->batch.rows ? each * (double)run->batch.rows : 0;
    if (needed <= (double)length && needed < 0x1p60)
        return KJ_OK;
    return kj_fail(error, KJ_INVALID, "the buffer for the %s needs a length of %.17g, but has %" PRIu64, what,
                   needed, length);
}

kj_run kj_run_slice(const kj_run *run, uint64_t first, uint64_t rows)
{
    kj_run slice = *run;
    slice.batch = kj_batch_slice(run->batch, first, rows);
    kj_watch *watch = run->team.watch;
    double total = (double)KJ_MAX(watch->rows, run->batch.first_row + run->batch.rows);
    watch->rows = (uint64_t)total;
    watch->start = (double)slice.batch.first_row / total;
    watch->span = (double)slice.batch.rows / total;
    return slice;
}

uint64_t kj_slice_rows(const kj_run *run, double row_bytes)
{
    double rows = fmin(SLICE_BYTES / fmax(row_bytes, 1), (double)run->batch.rows);
    return rows < 1 ? 1 : (uint64_t)rows;
}
