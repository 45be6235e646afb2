/* Making a program, and what can be asked of it without running it. */
#include "runtime/api/program.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ir/channels.h"
#include "ir/dynamic.h"
#include "ir/normal_form.h"
#include "ir/observable.h"
#include "ir/structure.h"
#include "ir/verify.h"
#include "passes/reduce/split.h"
#include "runtime/api/circuit.h"
#include "runtime/call.h"
#include "runtime/plugins/load.h"
#include "runtime/system/budget.h"
#include "runtime/system/buffers.h"
#include "runtime/system/host_states.h"
#include "runtime/system/memory_limits.h"
#include "runtime/system/ranks.h"
#include "support/bits.h"
#include "support/table.h"

/* A dynamic circuit may have more basic blocks than a run reaches, so only the first are compiled ahead. */
enum { PREPARED_BLOCKS = 64 };

kj_query kj_make_query(const kj_program *program, const kj_call *call, kj_readout readout)
{
    static const uint32_t no_columns[1];
    kj_query query = {.readout = readout,
                      .given = program->ir.state_input || (call && call->initial),
                      .log_shots = KJ_USUAL_LOG_SHOTS,
                      .strings = &program->strings,
                      .observables = program->observables};
    if (readout == KJ_READ_VARIANCES) {
        query.wrt = no_columns;
    } else if (call && kj_readouts[readout].needs_unitary) {
        const kj_derivative_options *options = &call->derivative;
        query.method = kj_takes_method(readout) ? options->method : KJ_ADJOINT;
        /* Differences give every value anyway. */
        if (readout == KJ_READ_GRADIENT && query.method != KJ_ADJOINT)
            query.readout = KJ_READ_VJP;
        query.sampled = options->shots;
        query.wrt = options->wrt;
        query.columns = options->columns;
        if (readout != KJ_READ_METRIC)
            query.subject = options->marginal && !options->subject ? KJ_OF_PROBABILITIES : options->subject;
        if (query.subject == KJ_OF_PROBABILITIES || query.subject == KJ_OF_DENSITY) {
            query.qubits = options->marginal;
            query.qubit_count = options->marginal_qubits;
        }
    } else if (call && readout == KJ_READ_STATE) {
        query.sampled = call->seeded;
    }
    query.resumes =
        call && call->final && query.method == KJ_ADJOINT &&
        (readout == KJ_READ_EXPECTATIONS || readout == KJ_READ_PROBABILITIES || readout == KJ_READ_VJP ||
         readout == KJ_READ_GRADIENT || (readout == KJ_READ_JACOBIAN && query.wrt && !query.columns));
    return query;
}

kj_query kj_likeliest_query(const kj_program *program)
{
    return kj_make_query(program, NULL,
                         kj_list_count(&program->strings) ? KJ_READ_EXPECTATIONS : KJ_READ_SAMPLES);
}

kj_status kj_program_recipe(const kj_program *program, const kj_query *query, kj_compiled_recipe **recipe,
                            kj_error **error)
{
    *recipe = NULL;
    if (query->qubit_count)
        KJ_TRY(kj_verify_qubits(&program->ir, query->qubits, query->qubit_count,
                                query->readout == KJ_READ_DENSITY || query->subject == KJ_OF_DENSITY
                                    ? "density_matrix"
                                    : "probabilities",
                                error));
    return kj_recipe_find((kj_recipe_book *)&program->book, &program->context, query, recipe, error);
}

/* `distinct` numbers the strings. */
static kj_status add_observable(kj_program *program, const kj_observable *observable, kj_table *distinct,
                                kj_error **error)
{
    size_t count = observable->factors.count;
    for (size_t i = 0; i < count; i++)
        if (kj_qubit_of(observable->factors.items[i]) >= program->ir.qubits)
            return kj_fail(error, KJ_INVALID, "observable %u names qubit %u, but the circuit has %u",
                           program->observables, kj_qubit_of(observable->factors.items[i]),
                           program->ir.qubits);
    kj_operand *factors = kj_duplicate(observable->factors.items, count * sizeof *factors);
    bool ok = factors;
    for (size_t i = 0; ok && i < observable->terms.count; i++) {
        kj_term term = observable->terms.items[i];
        kj_weight weight = {program->observables, KJ_IDENTITY, term.coefficient};
        kj_operand *string = factors + term.first_factor;
        if (term.factor_count) {
            kj_sort_operands(string, term.factor_count);
            weight.string = kj_table_add(distinct, string, term.factor_count * sizeof *string);
            ok =
                weight.string < kj_list_count(&program->strings) ||
                (weight.string != KJ_NOT_FOUND && kj_lists_add(&program->strings, string, term.factor_count));
        }
        ok = ok && KJ_PUSH(program->terms, weight);
    }
    kj_free(factors);
    program->observables++;
    program->weights = (kj_weights){program->terms.items, program->terms.count};
    return ok ? KJ_OK : kj_out_of_memory(error);
}

/* By bisection, since asking is slow. Most circuits fit, which the first try finds. */
static uint32_t search_fit(const kj_context *context, uint32_t most)
{
    uint32_t least = KJ_MIN(most, KJ_SMALL_QUBITS);
    for (uint32_t width = most; least < most; width = (least + most + 1) / 2) {
        if (kj_check_store(context, width, 2, NULL) == KJ_OK)
            least = width;
        else
            most = width - 1;
    }
    return least;
}

/* Asking the system takes longer than many a wide circuit does to run, and the answer only guides the choice
 * of a recipe. So that of the host is kept for a moment. Ranks must all ask, as they vote. */
static uint32_t find_fit(const kj_context *context)
{
    enum { MOMENT_BITS = 26, FIT_BITS = 8 }; /* 67 ms */
    static _Atomic uint64_t known[2];
    uint32_t most = KJ_MIN(context->circuit->qubits, KJ_MAX_STATE_QUBITS);
    if (most <= KJ_PLAIN_QUBITS || context->group || context->backend->store != &kj_host_store)
        return search_fit(context, most);
    _Atomic uint64_t *slot = &known[context->options.settings.single];
    uint64_t moment = kj_now() >> MOMENT_BITS, answer = *slot;
    if (answer >> FIT_BITS != moment)
        *slot = answer = moment << FIT_BITS | search_fit(context, KJ_MAX_STATE_QUBITS);
    return KJ_MIN(most, (uint32_t)(answer & kj_low_bits(FIT_BITS)));
}

/* Does now what can be done ahead of a run, unless there is no room for one. */
static kj_status prepare_leaves(const kj_context *context, const kj_compiled_recipe *recipe, kj_error **error)
{
    const kj_leaf *largest = recipe->largest;
    kj_query alone = largest->query;
    alone.held = false;
    if (largest->engine->check(context, &largest->estimate, &alone, NULL) != KJ_OK)
        return KJ_OK;
    kj_watch watch = {0};
    kj_run run = {.context = context,
                  .team = {&kj_this_machine, context->options.threads, &watch, context->group, NULL}};
    for (size_t i = 0; i < recipe->leaves.count && (!largest->query.held || i < PREPARED_BLOCKS); i++) {
        const void *code;
        KJ_TRY(kj_leaf_code(context, recipe->leaves.items[i], &code, error));
        KJ_TRY(recipe->leaves.items[i]->engine->run(code, &run, error));
    }
    return KJ_OK;
}

static kj_status fill(kj_program *program, const kj_circuit *circuit, const kj_observable *const *observables,
                      uint32_t observable_count, kj_error **error)
{
    const kj_ir *ir = &circuit->ir;
    kj_context *context = &program->context;
    kj_options *options = &context->options;
    program->asked_threads = KJ_MIN(options->threads, KJ_MAX_THREADS);
    if (!*options->backend)
        memcpy(options->backend, "cpu", sizeof "cpu");
    const char *verify = getenv("KETJIT_VERIFY");
    options->settings.verify = verify && strcmp(verify, "1") == 0;
    context->circuit = &program->ir;
    context->usage = &program->usage;
    KJ_TRY(kj_backend_find(options->backend, &context->backend, error));
    KJ_TRY(kj_context_join(context, ir, error));
    KJ_TRY(kj_circuit_check_closed(circuit, error));
    options->threads = options->threads ? KJ_MIN(options->threads, KJ_MAX_THREADS) : kj_default_threads();
    if (!kj_ir_normal_form(ir, &program->ir))
        return kj_out_of_memory(error);
    KJ_TRY(kj_ir_copy_parameters(ir, &program->ir, error));
    program->bits = kj_sample_bits(&program->ir);
    context->is_noisy = kj_has_noise(&program->ir);
    if (context->is_noisy)
        KJ_TRY(kj_verify_channels(&program->ir, &program->rates_vary, error));

    kj_table distinct = {0};
    kj_status status = KJ_OK;
    for (uint32_t i = 0; status == KJ_OK && i < observable_count; i++)
        status = add_observable(program, observables[i], &distinct, error);
    kj_table_release(&distinct);
    KJ_TRY(status);
    kj_digest structure = kj_ir_digest(&program->ir, &program->strings);
    kj_digest_hex(structure, program->hash);
    context->fit = find_fit(context);
    kj_recipe_book_open(&program->book, context, structure);

    /* What runs a noisy circuit depends on the shots, and an engine that is named may not take this query. */
    if (context->is_noisy || (options->engine && options->engine != &kj_statevector_engine))
        return KJ_OK;
    kj_query query = kj_likeliest_query(program);
    kj_compiled_recipe *recipe;
    KJ_TRY(kj_program_recipe(program, &query, &recipe, error));
    status = recipe->largest ? prepare_leaves(context, recipe, error) : KJ_OK;
    kj_shared_release(&recipe->shared);
    return status;
}

/* With no memory even to begin, any other ranks must still be told. */
static kj_status refuse_compile(const kj_options *options, kj_error **error)
{
    kj_context context = {0};
    KJ_TRY(kj_group_join(options, &context.group, error));
    kj_status status = kj_context_refuse(&context, kj_out_of_memory(error), error);
    if (context.group)
        context.group->methods->release(context.group);
    return status;
}

kj_status kj_compile(const kj_circuit *circuit, const kj_observable *const *observables,
                     uint32_t observable_count, const kj_options *options, kj_program **program,
                     kj_error **error)
{
    uint64_t started = kj_now();
    kj_program *made = kj_allocate(1, sizeof *made);
    *program = NULL;
    if (!made)
        return refuse_compile(options, error);
    if (options)
        made->context.options = *options;
    kj_call_budget budget;
    kj_budget_begin(&budget, NULL);
    kj_status status =
        kj_budget_end(&budget, fill(made, circuit, observables, observable_count, error), error);
    status = kj_context_end(&made->context, kj_hash(made->hash, sizeof made->hash).low, status, error);
    made->usage.total = made->usage.compile = kj_now() - started;
    if (status == KJ_OK)
        *program = made;
    else
        kj_program_free(made);
    return status;
}

void kj_program_free(kj_program *program)
{
    if (!program || atomic_fetch_sub(&program->borrowers, 1) > 0)
        return;
    kj_recipe_book_close(&program->book);
    if (program->context.group)
        program->context.group->methods->release(program->context.group);
    kj_lists_release(&program->strings);
    kj_free(program->terms.items);
    kj_ir_release(&program->ir);
    kj_free(program);
}

uint32_t kj_program_qubits(const kj_program *program)
{
    return program->ir.qubits;
}

uint32_t kj_program_bits(const kj_program *program)
{
    return program->bits;
}

uint32_t kj_program_observables(const kj_program *program)
{
    return program->observables;
}

kj_status kj_program_wait_for_stream(const kj_program *program, void *stream, kj_error **error)
{
    const kj_store *store = program->context.backend->store;
    return store->wait ? store->wait(stream, error) : KJ_OK;
}

void kj_program_release_memory(const kj_program *program)
{
    const kj_store *store = program->context.backend->store;
    if (store->trim)
        store->trim();
}

uint32_t kj_program_amplitude_bytes(const kj_program *program)
{
    return kj_amplitude_bytes(&program->context.options.settings);
}

const char *kj_program_hash(const kj_program *program)
{
    return program->hash;
}

kj_status kj_recipe_cost(const kj_context *context, const kj_compiled_recipe *recipe, kj_cost *cost,
                         kj_error **error)
{
    for (size_t i = 0; i < recipe->leaves.count; i++) {
        kj_leaf *leaf = recipe->leaves.items[i];
        const void *code;
        kj_cost one = {0};
        KJ_TRY(kj_leaf_code(context, leaf, &code, error));
        KJ_TRY(leaf->engine->cost(context, code, &one, error));
        cost->passes += leaf->pieces * one.passes;
        cost->arithmetic += leaf->pieces * one.arithmetic;
        cost->traffic_bytes += leaf->pieces * one.traffic_bytes;
        cost->exchange_bytes += leaf->pieces * one.exchange_bytes;
        /* The pieces of a shape share their kernels and, as one batch, their launches. */
        cost->kernels += one.kernels;
        cost->launches += one.launches;
        cost->rank_bytes = fmax(cost->rank_bytes, one.rank_bytes);
        cost->state_bytes = fmax(cost->state_bytes, one.state_bytes);
    }
    return KJ_OK;
}

static kj_status find_cost(const kj_program *program, kj_cost *cost, kj_error **error)
{
    kj_query query = kj_likeliest_query(program);
    kj_compiled_recipe *recipe;
    KJ_TRY(kj_program_recipe(program, &query, &recipe, error));
    kj_status status = kj_recipe_cost(&program->context, recipe, cost, error);
    kj_shared_release(&recipe->shared);
    return status;
}

kj_status kj_program_statistic(const kj_program *program, const char *name, double *value, kj_error **error)
{
    const kj_usage *usage = &program->usage;
    uint64_t compile = usage->compile, total = usage->total;
    kj_cost cost = {0};
    const struct {
        const char *name;
        double value;
        const double *cost;
    } statistics[] = {
        {"kernels_compiled", (double)usage->kernels_compiled, NULL},
        {"kernels_loaded", (double)usage->kernels_loaded, NULL},
        {"compile_seconds", (double)compile / 1e9, NULL},
        {"run_seconds", (double)(total - KJ_MIN(total, compile)) / 1e9, NULL},
        {"optimize_seconds", (double)usage->optimize / 1e9, NULL},
        {"plan_seconds", (double)usage->plan / 1e9, NULL},
        {"threads", program->context.options.threads, NULL},
        {"state_bytes", 0, &cost.state_bytes},
        {"passes", 0, &cost.passes},
        {"kernels", 0, &cost.kernels},
        {"launches", 0, &cost.launches},
        {"arithmetic", 0, &cost.arithmetic},
        {"traffic_bytes", 0, &cost.traffic_bytes},
        {"rank_bytes", 0, &cost.rank_bytes},
        {"exchange_bytes", 0, &cost.exchange_bytes},
    };
    for (size_t i = 0; strncmp(name, "used_", strlen("used_")) == 0 && kj_engines[i]; i++) {
        if (strcmp(name + strlen("used_"), kj_engines[i]->name) == 0) {
            *value = program->engines >> i & 1;
            return KJ_OK;
        }
    }
    if (program->context.group && strcmp(name, "bytes_exchanged") == 0) {
        *value = (double)program->context.group->exchanged;
        return KJ_OK;
    }
    for (size_t i = 0; i < KJ_LENGTH(statistics); i++) {
        if (strcmp(name, statistics[i].name) != 0)
            continue;
        if (statistics[i].cost)
            KJ_TRY(find_cost(program, &cost, error));
        *value = statistics[i].cost ? *statistics[i].cost : statistics[i].value;
        return KJ_OK;
    }
    return kj_fail(error, KJ_INVALID, "a program has no statistic called '%s'", name);
}
