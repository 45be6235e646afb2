/* The functions that a library exports. Each call keeps all that it changes in memory of its own. */
#include "runtime/aot/library/library.h"

#include <math.h>
#include <string.h>

#include "execute/measure/readout.h"
#include "runtime/system/buffers.h"
#include "runtime/system/memory_limits.h"
#include "support/bits.h"

static const kj_library *const library = &kj_this_library;

kj_status kj_routine_run(const kj_routine *routine, const kj_context *context, const kj_work *work, bool held,
                         kj_summation *summation, kj_error **error)
{
    (void)context, (void)held;
    const kj_frozen_plan *frozen = (const kj_frozen_plan *)routine;
    const void *const *arrays = frozen->arrays;
    kj_plan plan;
    memcpy(&plan, *arrays, sizeof plan);
#define ATTACH(type, name) plan.name.items = (void *)*++arrays;
    KJ_PLAN_ARRAYS(ATTACH)
    if (!work->states)
        KJ_TRY(kj_check_states(plan.qubits, 2 * kj_real_bytes(plan.layout), 1, error));
    return kj_execute(&plan, frozen->kernels, work, summation);
}

static kj_status run_leaf(const kj_recipe_node *node, const kj_run *run, double *scratch, kj_error **error)
{
    (void)scratch;
    const kj_linkage *linkage = (const kj_linkage *)run->recipe->leaves + node->data;
    if (node->readout == KJ_READ_STATE)
        return kj_run_linked(linkage, run, &run->batch, run->states, false, NULL, NULL, error);
    return kj_run_outputs(linkage, run, NULL, false, error);
}

const kj_rule *const kj_rules[KJ_RULE_KINDS] = {
    [KJ_RULE_UNIT_VECTORS] = &kj_unit_vectors_rule,
    [KJ_RULE_PAULI_SUM] = &kj_pauli_sum_rule,
    [KJ_RULE_CHAIN_RULE] = &kj_chain_rule,
    [KJ_RULE_PRODUCT] = &kj_product_rule,
    [KJ_RULE_RUN] = &(const kj_rule){"run", NULL, run_leaf},
};

static kj_status check(const double *params)
{
    if (!kj_processor_has(library->level))
        return KJ_UNSUPPORTED;
    for (uint32_t i = 0; i < library->parameters; i++)
        if (!params || !isfinite(params[i]))
            return KJ_INVALID;
    return KJ_OK;
}

static kj_team make_team(kj_watch *watch)
{
    return (kj_team){&kj_this_machine, library->threads ? library->threads : kj_default_threads(),
                     .watch = watch};
}

/* `run` has only its results. */
static kj_status answer(const kj_recipe *recipe, const double *params, kj_run run)
{
    kj_watch watch = {0};
    kj_binding binding = {params, 0, 0, library->parameters};
    run.recipe = recipe;
    run.batch = (kj_batch){.rows = 1, .bindings = &binding, .binding_count = 1};
    run.team = make_team(&watch);
    run.numbers = library->numbers;
    run.tables = library->tables;
    run.weights = &library->weights;
    return kj_run_node(kj_root(run.recipe), &run, NULL);
}

int kj_exported_sizes(uint64_t *parameters, uint64_t *observables, uint64_t *qubits)
{
    if (parameters)
        *parameters = library->parameters;
    if (observables)
        *observables = library->observables;
    if (qubits)
        *qubits = library->qubits;
    return KJ_OK;
}

int kj_exported_expectation(const double *params, double *values)
{
    KJ_TRY(check(params));
    if (!library->observables)
        return KJ_OK;
    if (!values)
        return KJ_INVALID;
    return answer(&library->expectations, params,
                  (kj_run){.results[KJ_VALUES] = {values, library->observables}});
}

int kj_exported_gradient(const double *params, double *values, double *jacobian)
{
    KJ_TRY(check(params));
    if (!library->observables)
        return KJ_OK;
    if (!jacobian && library->parameters)
        return KJ_INVALID;
    return answer(
        &library->jacobian, params,
        (kj_run){.results[KJ_VALUES] = {values, library->observables},
                 .results[KJ_GRADIENTS] = {jacobian, (uint64_t)library->observables * library->parameters}});
}

int kj_exported_state(const double *params, double *amplitudes)
{
    KJ_TRY(check(params));
    if (!library->state.nodes.count)
        return KJ_TOO_LARGE;
    if (!amplitudes)
        return KJ_INVALID;
    KJ_TRY(answer(&library->state, params, (kj_run){.states = (char *)amplitudes}));
    /* Floats fill the first half of the buffer, and are widened from the last. */
    for (uint64_t i = library->single ? 2 * kj_bit(library->qubits) : 0; i--;) {
        float part;
        memcpy(&part, (const char *)amplitudes + i * sizeof part, sizeof part);
        amplitudes[i] = part;
    }
    return KJ_OK;
}

static kj_status draw(kj_state state, uint64_t shots, uint64_t seed, uint8_t *samples)
{
    enum { STEP = 1 << 16 };
    kj_watch watch = {0};
    kj_team team = make_team(&watch);
    kj_sampler sampler;
    uint64_t *indices = kj_allocate(KJ_MIN(shots, STEP), sizeof *indices);
    kj_status status = kj_sampler_start(&sampler, &team, state);
    status = indices ? status : KJ_TOO_LARGE;
    for (uint64_t first = 0; status == KJ_OK && first < shots; first += STEP) {
        uint64_t count = KJ_MIN(shots - first, STEP);
        status = kj_sampler_draw(&sampler, (kj_stream){seed, 0}, first, count, indices);
        for (uint64_t i = 0; status == KJ_OK && i < count; i++)
            for (uint32_t bit = 0; bit < library->bits; bit++)
                *samples++ = indices[i] >> library->sources[bit] & 1;
    }
    kj_sampler_release(&sampler);
    kj_free(indices);
    return status;
}

int kj_exported_sample(const double *params, uint64_t shots, uint64_t seed, uint8_t *samples)
{
    KJ_TRY(check(params));
    if (!shots || !library->bits)
        return KJ_OK;
    if (!samples)
        return KJ_INVALID;
    uint32_t amplitude_bytes = 2 * (library->single ? sizeof(float) : sizeof(double));
    KJ_TRY(kj_check_states(library->qubits, amplitude_bytes, 1, NULL));
    kj_state state = {kj_buffer_acquire((size_t)amplitude_bytes << library->qubits), library->qubits,
                      library->single};
    kj_status status = state.amplitudes
                           ? answer(&library->state, params, (kj_run){.states = state.amplitudes})
                           : KJ_TOO_LARGE;
    status = status == KJ_OK ? draw(state, shots, seed, samples) : status;
    kj_buffer_release(state.amplitudes);
    return status;
}

uint64_t kj_exported_sample_bits(void)
{
    return library->bits;
}

const char *kj_exported_parameter_name(uint64_t index)
{
    return index < library->parameters ? library->names + library->name_starts[index] : NULL;
}
