/* The functions that a library exports. Each call keeps all that it changes in memory of its own. */
#include "runtime/aot/library/library.h"

#include <math.h>
#include <string.h>

#include "runtime/system/buffers.h"
#include "runtime/system/memory_limits.h"
#include "support/bits.h"

static const kj_library *const library = &kj_this_library;

typedef struct call {
    double *memory;
    double *angles;                          /* by node */
    double *factors, *strings, *before;      /* `before` is for the product rule */
    double *inputs, *outputs;                /* of one family's batch */
    double *factor_weights, *site_gradients; /* each has a row for each observable of a batch */
    double *cotangent, *point;
} call;

static kj_status execute(kj_frozen_routine routine, const double *inputs, uint64_t rows, void *state,
                         double *outputs)
{
    const void *const *arrays = routine.plan->arrays;
    kj_plan plan;
    memcpy(&plan, *arrays, sizeof plan);
#define ATTACH(type, name) plan.name.items = (void *)*++arrays;
    KJ_PLAN_ARRAYS(ATTACH)
    if (!state)
        KJ_TRY(kj_check_states(plan.qubits, 2 * kj_real_bytes(plan.layout), 1, NULL));
    kj_watch watch = {0};
    kj_binding binding = {inputs, plan.elements, 0, plan.elements};
    kj_team team = {&kj_this_machine, library->threads ? library->threads : kj_default_threads(), &watch,
                    NULL, NULL};
    kj_work work = {.batch = {.rows = rows, .bindings = &binding, .binding_count = 1},
                    .numbers = routine.numbers,
                    .states = state,
                    .outputs = outputs,
                    .team = team};
    return kj_execute(&plan, routine.plan->kernels, &work, NULL);
}

static kj_status check(const double *params)
{
    if (!kj_processor_has(library->level))
        return KJ_UNSUPPORTED;
    for (uint32_t i = 0; i < library->parameters; i++)
        if (!params || !isfinite(params[i]))
            return KJ_INVALID;
    return KJ_OK;
}

/* Release the call's memory even after a failure. `batch` is 0 if no gradient is wanted. */
static kj_status begin(call *c, const double *params, size_t batch)
{
    *c = (call){0};
    KJ_TRY(check(params));
    size_t rows = 0;
    for (uint32_t i = 0; i < library->family_count; i++) {
        const kj_family *family = library->families[i];
        size_t width = (size_t)family->elements + family->strings + 1 + family->sites;
        rows = KJ_MAX(rows, KJ_MAX(batch, 1) * family->members * width);
    }
    double **arrays[] = {&c->angles,  &c->factors,        &c->strings,        &c->before,    &c->inputs,
                         &c->outputs, &c->factor_weights, &c->site_gradients, &c->cotangent, &c->point};
    const size_t lengths[] = {library->node_count,
                              library->factor_count,
                              library->weights.strings,
                              (size_t)library->longest + 1,
                              rows,
                              rows,
                              batch * library->factor_count,
                              batch * library->chain.site_count,
                              library->weights.observables,
                              batch ? kj_point_length(&library->chain) : 0};
    size_t total = 0;
    for (size_t i = 0; i < KJ_LENGTH(lengths); i++)
        total += lengths[i];
    double *next = c->memory = kj_buffer_acquire(total * sizeof *next);
    if (!next)
        return KJ_TOO_LARGE;
    for (size_t i = 0; i < KJ_LENGTH(lengths); next += lengths[i++])
        *arrays[i] = next;
    memset(c->cotangent, 0, library->weights.observables * sizeof *c->cotangent);
    size_t finite =
        kj_nodes_evaluate(library->nodes, library->node_count, library->numbers, params, c->angles);
    return finite < library->node_count ? KJ_INVALID : KJ_OK;
}

/* Returns the end of what it wrote. */
static double *gather(double *to, const double *from, const uint32_t *places, size_t member, size_t count)
{
    for (size_t i = 0; i < count; i++)
        *to++ = from[places[member * count + i]];
    return to;
}

static kj_status measure_family(const call *c, const kj_family *family)
{
    gather(c->inputs, c->angles, family->nodes, 0, (size_t)family->members * family->elements);
    KJ_TRY(execute(family->values, c->inputs, family->members, NULL, c->outputs));
    for (size_t i = 0; i < (size_t)family->members * family->strings; i++)
        c->factors[family->factors[i]] = c->outputs[i];
    return KJ_OK;
}

/* Fills `before` with the product of a string's factors before each, and then of them all. */
static const uint32_t *multiply_along(const call *c, uint32_t string, size_t *count)
{
    size_t first = string ? library->ends[string - 1] : 0;
    const uint32_t *factors = library->factors + first;
    *count = library->ends[string] - first;
    c->before[0] = 1;
    for (size_t i = 0; i < *count; i++)
        c->before[i + 1] = c->before[i] * c->factors[factors[i]];
    return factors;
}

/* Without `all`, the factors that vary count as zero, and are left for their gradient's run to add. */
static kj_status measure(const call *c, bool all, double *values)
{
    memset(c->factors, 0, library->factor_count * sizeof *c->factors);
    for (uint32_t i = 0; i < library->family_count; i++)
        if (all || !library->families[i]->sites)
            KJ_TRY(measure_family(c, library->families[i]));
    for (uint32_t string = 0; string < library->weights.strings; string++) {
        size_t count;
        multiply_along(c, string, &count);
        c->strings[string] = c->before[count];
    }
    kj_weights_combine(&library->weights, 1, c->strings, 1, values);
    return KJ_OK;
}

/* A factor's weight is its string's times all the other factors. */
static void weigh_factors(const call *c, uint32_t observable, double *weights)
{
    c->cotangent[observable] = 1;
    kj_weights_spread(&library->weights, 1, (kj_rows){c->cotangent, 0}, c->strings, &(double){0});
    c->cotangent[observable] = 0;
    memset(weights, 0, library->factor_count * sizeof *weights);
    for (uint32_t string = 0; string < library->weights.strings; string++) {
        size_t count;
        const uint32_t *factors = multiply_along(c, string, &count);
        for (double after = c->strings[string]; count--; after *= c->factors[factors[count]])
            weights[factors[count]] += c->before[count] * after;
    }
}

/* `values` is NULL if they are known already. */
static kj_status differentiate_family(const call *c, const kj_family *family, size_t batch, double *values)
{
    size_t rows = batch * family->members;
    double *inputs = c->inputs;
    for (size_t row = 0; row < rows; row++) {
        size_t member = row % family->members;
        inputs = gather(inputs, c->angles, family->nodes, member, family->elements);
        inputs = gather(inputs, c->factor_weights + row / family->members * library->factor_count,
                        family->factors, member, family->strings);
    }
    KJ_TRY(execute(family->gradient, c->inputs, rows, NULL, c->outputs));
    for (size_t row = 0; row < rows; row++) {
        const double *outputs = c->outputs + row * (1 + (size_t)family->sites);
        const uint32_t *sites = family->outer_sites + row % family->members * family->sites;
        double *gradient = c->site_gradients + row / family->members * library->chain.site_count;
        if (values)
            values[row / family->members] += *outputs / 2;
        for (uint32_t i = 0; i < family->sites; i++)
            if (sites[i] != KJ_FIXED)
                gradient[sites[i]] += outputs[1 + i];
    }
    return KJ_OK;
}

static kj_status differentiate(const call *c, const double *params, double *values, double *jacobian)
{
    kj_point point = kj_point_make(&library->chain, c->point);
    kj_binding binding = {params, 0, 0, library->parameters};
    const kj_link *fault;
    if (!kj_point_move(&point, &(kj_batch){.rows = 1, .bindings = &binding, .binding_count = 1}, 0, 1,
                       &fault))
        return KJ_INVALID;
    /* Where a string has several factors, their weights depend on each other's values. */
    bool coupled = library->longest > 1;
    KJ_TRY(measure(c, coupled, values));
    size_t sites = library->chain.site_count, columns = library->parameters;
    for (uint32_t first = 0; jacobian && first < library->weights.observables; first += library->batch) {
        uint32_t batch = KJ_MIN(library->batch, library->weights.observables - first);
        for (uint32_t i = 0; i < batch; i++)
            weigh_factors(c, first + i, c->factor_weights + (size_t)i * library->factor_count);
        memset(c->site_gradients, 0, batch * sites * sizeof *c->site_gradients);
        for (uint32_t i = 0; i < library->family_count; i++)
            if (library->families[i]->sites)
                KJ_TRY(differentiate_family(c, library->families[i], batch, coupled ? NULL : values + first));
        for (size_t i = 0; i < batch; i++)
            memcpy(jacobian + (first + i) * columns, kj_point_reverse(&point, c->site_gradients + i * sites),
                   columns * sizeof *jacobian);
    }
    return KJ_OK;
}

int kj_exported_sizes(uint64_t *parameters, uint64_t *observables, uint64_t *qubits)
{
    if (parameters)
        *parameters = library->parameters;
    if (observables)
        *observables = library->weights.observables;
    if (qubits)
        *qubits = library->qubits;
    return KJ_OK;
}

int kj_exported_expectation(const double *params, double *values)
{
    call c;
    kj_status status = begin(&c, params, 0);
    if (status == KJ_OK && library->weights.observables)
        status = values ? measure(&c, true, values) : KJ_INVALID;
    kj_buffer_release(c.memory);
    return status;
}

int kj_exported_gradient(const double *params, double *values, double *jacobian)
{
    call c;
    kj_status status = begin(&c, params, library->batch);
    if (status == KJ_OK && library->weights.observables)
        status = values && (jacobian || !library->parameters) ? differentiate(&c, params, values, jacobian)
                                                              : KJ_INVALID;
    kj_buffer_release(c.memory);
    return status;
}

int kj_exported_state(const double *params, double *amplitudes)
{
    KJ_TRY(check(params));
    if (!library->state.plan)
        return KJ_TOO_LARGE;
    if (!amplitudes)
        return KJ_INVALID;
    KJ_TRY(execute(library->state, params, 1, amplitudes, NULL));
    /* Floats fill the first half of the buffer, and are widened from the last. */
    for (uint64_t i = library->single ? 2 * kj_bit(library->qubits) : 0; i--;) {
        float part;
        memcpy(&part, (const char *)amplitudes + i * sizeof part, sizeof part);
        amplitudes[i] = part;
    }
    return KJ_OK;
}
