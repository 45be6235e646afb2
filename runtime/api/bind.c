#include "runtime/api/bind.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/random.h>

#include "ir/channels.h"
#include "runtime/call.h"
#include "runtime/system/buffers.h"
#include "runtime/system/host_states.h"
#include "runtime/system/memory_limits.h"
#include "runtime/system/ranks.h"
#include "support/bits.h"
#include "support/finite.h"

kj_status kj_call_bind_named(kj_call *call, const kj_program *program, const char *name, const double *values,
                             uint64_t length, uint64_t stride, kj_error **error)
{
    const kj_parameter *found = kj_ir_find_parameter(&program->ir, name, strlen(name));
    if (!found)
        return kj_fail(error, KJ_INVALID, "the circuit has no parameter called '%s'", name);
    if (length < found->element_count)
        return kj_fail(error, KJ_INVALID, "the parameter '%s' needs %u values, but has %" PRIu64, name,
                       found->element_count, length);
    return kj_call_bind(call, (uint32_t)(found - program->ir.parameters.items), values, length, stride,
                        error);
}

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

/* Makes the initial states from the bindings of the state input. */
static kj_status load_state_input(kj_bound_call *bound, const kj_call *call, kj_error **error)
{
    const kj_ir *ir = &bound->program->ir;
    kj_argument imaginary = call->imaginary;
    if (!ir->state_input)
        return kj_fail(error, KJ_INVALID, "imaginary parts are bound, but the circuit has no state input");
    const kj_parameter *input = &ir->parameters.items[ir->state_input - 1];
    if (call->initial)
        return kj_fail(error, KJ_INVALID, "an initial state is given, but the circuit starts from '%s'",
                       input->name);
    kj_binding real = bound->bindings[ir->state_input - 1];
    if (imaginary.bound && !kj_covers(imaginary.length, call->rows, imaginary.stride, real.count))
        return kj_fail(error, KJ_INVALID,
                       "'%s' needs %u imaginary parts for each of %" PRIu64 " rows, but has %" PRIu64,
                       input->name, real.count, call->rows, imaginary.length);
    bool shared = !real.stride && !(imaginary.bound && imaginary.stride);
    uint64_t rows = shared ? KJ_MIN(call->rows, 1) : call->rows;
    uint32_t size = kj_program_amplitude_bytes(bound->program);
    KJ_TRY(kj_check_states(ir->qubits, size, (double)KJ_MAX(rows, 1), error));
    size_t bytes = (size_t)size * real.count;
    bound->states = kj_buffer_acquire(rows * bytes);
    if (!bound->states)
        return kj_out_of_memory(error);
    memset(bound->states, 0, rows * bytes);
    bool single = bound->program->context.options.settings.single;
    for (uint64_t row = 0; row < rows; row++) {
        char *state = (char *)bound->states + row * bytes;
        for (uint64_t i = 0; i < real.count; i++) {
            kj_state_add(state, single, 2 * i, real.values[row * real.stride + i]);
            if (imaginary.bound)
                kj_state_add(state, single, 2 * i + 1, imaginary.values[row * imaginary.stride + i]);
        }
    }
    bound->run.batch.initial = bound->states;
    bound->run.batch.initial_stride = shared ? 0 : bytes;
    return KJ_OK;
}

static kj_status check_initial(kj_bound_call *bound, const kj_call *call, kj_error **error)
{
    const kj_program *program = bound->program;
    uint32_t qubits = program->ir.qubits, size = kj_program_amplitude_bytes(program);
    if (qubits > KJ_MAX_STATE_QUBITS || call->initial_stride % (size / 2) ||
        !kj_covers(call->initial_bytes, call->rows, call->initial_stride, size * kj_bit(qubits)))
        return kj_fail(error, KJ_INVALID,
                       "the initial state needs 2^%u amplitudes of %u bytes for each of %" PRIu64
                       " rows, but has %" PRIu64 " bytes, with rows %" PRIu64 " apart",
                       qubits, size, call->rows, call->initial_bytes, call->initial_stride);
    const kj_store *store = program->context.backend->store;
    if (store->locate && call->rows)
        KJ_TRY(store->locate(call->initial, &bound->starts_in_store, error));
    if (bound->starts_in_store && call->initial_stride % size)
        return kj_fail(error, KJ_INVALID, "initial states on a device must be whole amplitudes apart");
    return KJ_OK;
}

static uint64_t distinct_initial_rows(const kj_batch *batch)
{
    return batch->initial_stride ? batch->rows : KJ_MIN(batch->rows, 1);
}

/* A row's initial state, and up to `most` in all if the store can read those that follow it at once. */
static kj_held initial_states(const kj_bound_call *bound, uint64_t row, uint64_t most)
{
    const kj_batch *batch = &bound->run.batch;
    kj_held held = {(void *)kj_batch_initial(batch, row), 0, bound->program->ir.qubits,
                    bound->program->context.options.settings.single, 0};
    uint64_t bytes = kj_state_bytes(held.qubits, held.single);
    if (bound->starts_in_store && batch->initial_stride == bytes) {
        most = KJ_MIN(most,
                      kj_states_in_batch(bound->program->context.backend->store, held.qubits, held.single));
        held.more_rows = KJ_MAX(KJ_MIN(most, batch->rows - row), 1) - 1;
    }
    return held;
}

static kj_status fetch_initial(kj_bound_call *bound, kj_error **error)
{
    const kj_program *program = bound->program;
    kj_batch *batch = &bound->run.batch;
    uint32_t size = kj_program_amplitude_bytes(program);
    uint64_t rows = distinct_initial_rows(batch), bytes = size * kj_bit(program->ir.qubits);
    KJ_TRY(kj_check_states(program->ir.qubits, size, (double)rows, error));
    char *states = bound->states = kj_buffer_acquire(rows * bytes);
    if (!states)
        return kj_out_of_memory(error);
    for (uint64_t row = 0; row < rows;) {
        kj_held held = initial_states(bound, row, rows);
        KJ_TRY(program->context.backend->store->fetch(&bound->run.team, held, states + row * bytes, error));
        row += 1 + held.more_rows;
    }
    batch->initial = states;
    batch->initial_stride = batch->initial_stride ? bytes : 0;
    bound->starts_in_store = false;
    return KJ_OK;
}

/* The engine `density` forms its matrices from states in host memory. */
static bool may_use_density(const kj_context *context)
{
    return context->options.engine ? context->options.engine == &kj_density_engine : context->is_noisy;
}

static kj_status check_norms(const kj_bound_call *bound, kj_error **error)
{
    enum { NORMS_AT_ONCE = 1024 };
    const kj_program *program = bound->program;
    const kj_store *store = bound->starts_in_store ? program->context.backend->store : &kj_host_store;
    /* Loose enough for a state that was made in single precision, or has been through many steps. */
    bool single = program->context.options.settings.single;
    double tolerance = single ? 1e-3 : 1e-5, weights[NORMS_AT_ONCE];
    for (uint64_t row = 0; row < distinct_initial_rows(&bound->run.batch);) {
        kj_held states = initial_states(bound, row, NORMS_AT_ONCE);
        KJ_TRY(store->marginal(&bound->run.team, states, NULL, 0, weights, error));
        for (uint64_t i = 0; i <= states.more_rows; i++, row++)
            if (!(fabs(sqrt(weights[i]) - 1) <= tolerance))
                return kj_fail(error, KJ_INVALID,
                               "the initial state is not normalised: row %" PRIu64 " has norm %g", row,
                               sqrt(weights[i]));
    }
    return KJ_OK;
}

static kj_status check_rates(const kj_bound_call *bound, kj_error **error)
{
    const kj_ir *ir = &bound->program->ir;
    const kj_batch *batch = &bound->run.batch;
    uint64_t rows = KJ_MIN(batch->rows, 1);
    for (uint32_t i = 0; i < batch->binding_count; i++)
        rows = batch->bindings[i].stride ? batch->rows : rows;
    double *nodes = kj_allocate(ir->nodes.count + ir->elements, sizeof *nodes);
    kj_status status = nodes ? KJ_OK : kj_out_of_memory(error);
    for (uint64_t row = 0; status == KJ_OK && row < rows; row++) {
        kj_batch_gather(batch, row, nodes + ir->nodes.count);
        kj_nodes_evaluate(ir->nodes.items, ir->nodes.count, ir->numbers.items, nodes + ir->nodes.count,
                          nodes);
        kj_error *fault = NULL;
        status = kj_check_rates(ir, nodes, &fault);
        if (status != KJ_OK && rows > 1)
            kj_error_set(error, status, "in row %" PRIu64 ", %s", row, kj_error_message(fault));
        else if (status != KJ_OK)
            kj_error_copy(error, fault);
        kj_error_free(fault);
    }
    kj_free(nodes);
    return status;
}

void kj_begin_call(kj_bound_call *bound, const kj_program *program, const kj_call *call, kj_error **error)
{
    static const kj_call plain = {.rows = 1};
    call = call ? call : &plain;
    const kj_ir *ir = &program->ir;
    *bound = (kj_bound_call){
        .program = program,
        .watch = {.cancel = &call->cancelled, .progress = call->progress, .context = call->context},
        .started = kj_now(),
        .error = error,
    };
    kj_budget_begin(&bound->budget, &bound->watch);
    kj_context_begin(&program->context);
    kj_run *run = &bound->run;
    run->batch = (kj_batch){0, call->rows, NULL, 0, call->initial, call->initial_stride};
    run->team = (kj_team){&kj_this_machine, program->context.options.threads, &bound->watch,
                          program->context.group, .stream = call->stream};
    run->is_remote = program->context.backend->store->batch_bytes;
    run->seed = call->seed;
    run->call = call;
    run->context = &program->context;
    run->span = 1;
    run->numbers = ir->numbers.items;
    run->tables = ir->tables.items;
    run->weights = &program->weights;
}

static kj_status bind_inputs(kj_bound_call *bound, bool random, bool on_host, kj_error **error)
{
    const kj_program *program = bound->program;
    kj_run *run = &bound->run;
    const kj_call *call = run->call;
    const kj_ir *ir = &program->ir;
    size_t count = ir->parameters.count;
    run->batch.bindings = bound->bindings =
        count > KJ_LENGTH(bound->few) ? kj_allocate(count, sizeof(kj_binding)) : bound->few;
    run->batch.binding_count = (uint32_t)count;
    if (!bound->bindings)
        return kj_out_of_memory(error);
    for (size_t i = count; i < call->arguments.count; i++)
        if (call->arguments.items[i].bound)
            return kj_fail(error, KJ_INVALID, "parameter %zu is bound, but the circuit declares %zu", i,
                           count);
    for (size_t i = 0; i < count; i++)
        KJ_TRY(bind_parameter(ir, call, i, &bound->bindings[i], error));
    if (program->rates_vary)
        KJ_TRY(check_rates(bound, error));
    if (ir->state_input || call->imaginary.bound)
        KJ_TRY(load_state_input(bound, call, error));
    else if (call->initial)
        KJ_TRY(check_initial(bound, call, error));
    if (bound->starts_in_store && (on_host || may_use_density(&program->context)))
        KJ_TRY(fetch_initial(bound, error));
    if (run->batch.initial)
        KJ_TRY(check_norms(bound, error));
    if (random && !call->seeded && getentropy(&run->seed, sizeof run->seed) != 0)
        return kj_fail(error, KJ_FAILED, "the system gave no entropy for a seed: %s", strerror(errno));
    if (random)
        KJ_TRY(kj_context_share(&program->context, &run->seed, sizeof run->seed, error));
    return kj_watch_stopped(&bound->watch) ? kj_explain(KJ_CANCELLED, error) : KJ_OK;
}

kj_status kj_bind_call(kj_bound_call *bound, const kj_program *program, const kj_call *call, bool random,
                       kj_error **error)
{
    kj_begin_call(bound, program, call, error);
    return bind_inputs(bound, random, false, error);
}

kj_status kj_bind_call_on_host(kj_bound_call *bound, const kj_program *program, const kj_call *call,
                               bool random, kj_error **error)
{
    kj_begin_call(bound, program, call, error);
    return bind_inputs(bound, random, true, error);
}

static bool samples_by_clifford(const kj_compiled_recipe *recipe)
{
    for (size_t i = 0; i < recipe->leaves.count; i++)
        if (recipe->leaves.items[i]->engine == &kj_clifford_engine)
            return true;
    return false;
}

/* The cheapest engine may depend on the shots. Without noise, only `clifford` pays for each of them, so the
 * usual recipe stands unless it has that engine, and far more shots than it was chosen for. */
static kj_status find_recipe(kj_bound_call *bound, const kj_query *query, kj_error **error)
{
    kj_query exact = *query;
    if (bound->run.shots)
        exact.log_shots = (uint8_t)kj_ceil_log2(KJ_MIN(bound->run.shots, kj_bit(40)));
    if (!bound->program->context.is_noisy) {
        KJ_TRY(kj_program_recipe(bound->program, query, &bound->recipe, error));
        if (exact.log_shots <= query->log_shots + 1 || !samples_by_clifford(bound->recipe))
            return KJ_OK;
        kj_shared_release(&bound->recipe->shared);
        bound->recipe = NULL;
    }
    return kj_program_recipe(bound->program, &exact, &bound->recipe, error);
}

kj_status kj_choose_recipe(kj_bound_call *bound, const kj_query *query, kj_error **error)
{
    KJ_TRY(find_recipe(bound, query, error));
    bound->run.recipe = &bound->recipe->recipe;
    if (bound->recipe->engines & ~bound->program->engines)
        ((kj_program *)bound->program)->engines |= bound->recipe->engines;
    if (!bound->recipe->resumes)
        return KJ_OK;
    const kj_call *call = bound->run.call;
    double bytes = ldexp(kj_program_amplitude_bytes(bound->program), (int)bound->program->ir.qubits);
    KJ_TRY(kj_check_length(&bound->run, bytes, call->final_bytes, "final states", error));
    bound->run.batch.initial = call->final;
    bound->run.batch.initial_stride = call->rows ? (uint64_t)bytes : 0;
    return KJ_OK;
}

/* Refuses at once, before any smaller piece has run. */
static kj_status check_largest_piece(const kj_bound_call *bound, kj_error **error)
{
    const kj_leaf *leaf = bound->recipe->largest;
    kj_error *cause = NULL;
    kj_status status =
        leaf->engine->check(bound->run.context, &leaf->estimate, &leaf->query, error ? &cause : NULL);
    if (cause)
        kj_error_set(error, status,
                     "the circuit reduces, but its largest piece still has %u of its %u qubits: %s",
                     leaf->ir.qubits, bound->program->ir.qubits, kj_error_message(cause));
    kj_error_free(cause);
    return status;
}

kj_status kj_run_recipe(const kj_bound_call *bound, kj_error **error)
{
    if (!bound->run.batch.rows)
        return KJ_OK;
    if (bound->recipe->is_split && bound->recipe->largest)
        KJ_TRY(check_largest_piece(bound, error));
    return kj_run_node(kj_root(bound->run.recipe), &bound->run, error);
}

kj_status kj_answer(kj_bound_call *bound, kj_readout readout, kj_error **error)
{
    kj_query query = kj_make_query(bound->program, bound->run.call, readout);
    KJ_TRY(kj_choose_recipe(bound, &query, error));
    return kj_run_recipe(bound, error);
}

kj_status kj_end_call(kj_bound_call *bound, kj_status status)
{
    if (bound->bindings != bound->few)
        kj_free(bound->bindings);
    kj_buffer_release(bound->states);
    kj_shared_release((kj_shared *)bound->recipe);
    status = kj_budget_end(&bound->budget, status, bound->error);
    status = kj_context_end(&bound->program->context, 0, status, bound->error);
    bound->program->context.usage->total += kj_now() - bound->started;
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
