#include "runtime/rules/sweeps/sweeps.h"

#include <string.h>

#include "runtime/context.h"
#include "runtime/system/buffers.h"
#include "runtime/system/host_states.h"
#include "runtime/system/ranks.h"
#include "support/bits.h"

enum { BINDING_DOUBLES = sizeof(kj_binding) / sizeof(double) };

/* One slice of a batch. */
typedef struct sweeper {
    const kj_recipe_node *node;
    const kj_sweeping *data;
    kj_run run; /* its batch starts from row 0 of the bindings */
    bool has_tangent, has_adjoint, single;
    char *states, *spare;
    size_t bytes;   /* of a state */
    unsigned parts; /* the states that a row has at present */
    uint32_t sites;
    /* By element, for one row: its value, its tangent, its gradient, and the change of that. */
    double *elements, *tangents, *gradients[2];
    double *values; /* room for those of one row */
} sweeper;

static kj_state state_at(const sweeper *s, uint64_t row, unsigned part)
{
    return (kj_state){s->states + (row * s->parts + part) * s->bytes, s->node->qubits, s->single};
}

static void start_row(const sweeper *s, uint64_t row)
{
    const void *initial = kj_batch_initial(&s->run.batch, row);
    const uint32_t *parts = kj_items_of(s->run.recipe, s->data->state_parts);
    void *state = memset(state_at(s, row, 0).amplitudes, 0, s->parts * s->bytes);
    if (initial)
        memcpy(state, initial, s->bytes);
    else
        kj_state_add(state, s->single, 0, 1);
    for (size_t i = 0; s->has_tangent && i < s->data->state_parts.count; i++)
        kj_state_add(state_at(s, row, 1).amplitudes, s->single, parts[i],
                     kj_row(s->run.tangents, row)[s->sites + i]);
}

static kj_status sweep(const sweeper *s, uint32_t index, bool back, kj_error **error)
{
    const kj_stretch *stretch = (const kj_stretch *)kj_items_of(s->run.recipe, s->data->stretches) + index;
    const kj_recipe_node *child = kj_child_of(s->run.recipe, s->node, 2 * index + back);
    if (!child)
        return KJ_OK;
    kj_run run = s->run;
    double count = (double)s->data->stretches.count;
    kj_run_share(&run, &s->run, back ? 3 * count - 2 * index - 2 : index, 1 + back,
                 count * (s->has_adjoint ? 3 : 1));
    run.states = s->states;
    run.batch.initial = s->states;
    run.batch.initial_stride = s->parts * s->bytes;
    run.tangents.values += s->has_tangent ? stretch->first_site : 0;
    run.results[KJ_VALUES] = run.results[KJ_CHANGES] = (kj_results){0};
    for (kj_result result = KJ_GRADIENTS; result < KJ_RESULTS; result++)
        if (run.results[result].values)
            run.results[result].values += stretch->first_site;
    return kj_run_node(child, &run, error);
}

/* Inputs */

static void load_row(const sweeper *s, uint64_t row)
{
    const uint32_t *entries = kj_items_of(s->run.recipe, s->data->entries);
    kj_batch_gather(&s->run.batch, row, s->elements);
    for (size_t i = 0; s->has_tangent && i < s->data->entries.count; i++)
        s->tangents[entries[i]] = kj_row(s->run.tangents, row)[s->sites + s->data->state_parts.count + i];
}

static kj_fibres fibres_of(const sweeper *s, const kj_stretch *stretch)
{
    return (kj_fibres){kj_items_of(s->run.recipe, stretch->targets), stretch->input.qubits, stretch->controls,
                       stretch->ones};
}

/* Applies the input, or its adjoint, to a state in place. */
static kj_status apply(const sweeper *s, const kj_stretch *stretch, bool adjoint, kj_state state)
{
    const kj_input *input = &stretch->input;
    kj_operator map = {s->elements + input->first_element, kj_input_columns(input),
                       input->inverse != adjoint};
    return kj_apply_operator(&s->run.team, fibres_of(s, stretch), map, 1, state, 0, state);
}

/* Adds `scale` times the input's tangent, or its adjoint, applied to `from`. */
static kj_status add_change(const sweeper *s, const kj_stretch *stretch, bool adjoint, double scale,
                            kj_state from, kj_state to)
{
    const kj_input *input = &stretch->input;
    kj_operator map = {s->tangents + input->first_element, kj_input_columns(input),
                       input->inverse != adjoint};
    return kj_apply_operator(&s->run.team, fibres_of(s, stretch), map, scale, from, 1, to);
}

/* The tangent of M x is M dx + dM x. `part` is x, and dx follows it. */
static kj_status push_through(const sweeper *s, const kj_stretch *stretch, uint64_t row, unsigned part,
                              bool adjoint)
{
    if (s->has_tangent) {
        KJ_TRY(apply(s, stretch, adjoint, state_at(s, row, part + 1)));
        KJ_TRY(add_change(s, stretch, adjoint, 1, state_at(s, row, part), state_at(s, row, part + 1)));
    }
    return apply(s, stretch, adjoint, state_at(s, row, part));
}

static kj_status add_gradient(const sweeper *s, const kj_stretch *stretch, kj_state adjoint, kj_state state,
                              double *gradients)
{
    const kj_input *input = &stretch->input;
    return kj_add_partial_trace(&s->run.team, fibres_of(s, stretch), input->inverse ? state : adjoint,
                                input->inverse ? adjoint : state, kj_input_columns(input),
                                gradients + input->first_element);
}

/* Undoes an input, and adds half the gradient by its entries to the row's columns. */
static kj_status pull_through(const sweeper *s, const kj_stretch *stretch, uint64_t row)
{
    const uint32_t *entries = kj_items_of(s->run.recipe, s->data->entries);
    unsigned half = s->parts / 2;
    kj_state state = state_at(s, row, 0), adjoint = state_at(s, row, half);
    uint64_t first = stretch->input.first_element, count = kj_input_elements(&stretch->input);
    for (unsigned order = 0; order < half; order++)
        memset(s->gradients[order] + first, 0, count * sizeof(double));
    KJ_TRY(apply(s, stretch, true, state));
    KJ_TRY(add_gradient(s, stretch, adjoint, state, s->gradients[0]));
    if (s->has_tangent) {
        kj_state tangent = state_at(s, row, 1);
        KJ_TRY(add_change(s, stretch, false, -1, state, tangent));
        KJ_TRY(apply(s, stretch, true, tangent));
        KJ_TRY(add_gradient(s, stretch, adjoint, tangent, s->gradients[1]));
        KJ_TRY(add_gradient(s, stretch, state_at(s, row, 3), state, s->gradients[1]));
    }
    for (unsigned order = 0; order < half; order++) {
        double *columns =
            kj_result_row(s->run.results[KJ_GRADIENTS + order], row) + s->sites + s->data->state_parts.count;
        for (size_t i = 0; i < s->data->entries.count; i++)
            columns[i] += entries[i] - first < count ? 2 * s->gradients[order][entries[i]] : 0;
    }
    return push_through(s, stretch, row, half, true);
}

static kj_status cross_input(const sweeper *s, uint32_t index, bool back, kj_error **error)
{
    const kj_stretch *stretch = (const kj_stretch *)kj_items_of(s->run.recipe, s->data->stretches) + index;
    for (uint64_t row = 0; row < s->run.batch.rows; row++) {
        load_row(s, row);
        KJ_TRY(kj_explain(back ? pull_through(s, stretch, row) : push_through(s, stretch, row, 0, false),
                          error));
    }
    return KJ_OK;
}

/* The turn */

/* Makes room for the adjoints in each row, from the last. */
static void add_adjoints(sweeper *s)
{
    size_t half = s->parts * s->bytes;
    for (uint64_t row = s->run.batch.rows; row--;) {
        memmove(s->states + 2 * row * half, s->states + row * half, half);
        memset(s->states + (2 * row + 1) * half, 0, half);
    }
    s->parts *= 2;
}

static kj_status turn_row(const sweeper *s, const kj_run *quiet, uint64_t row, kj_error **error)
{
    const kj_run *run = &s->run;
    const uint8_t *extents = kj_readouts[s->node->readout].extents;
    double *values = extents[KJ_VALUES] ? kj_result_row(run->results[KJ_VALUES], row) : NULL;
    bool total = values && extents[KJ_VALUES] == KJ_SCALAR;
    kj_turn t = {.run = quiet,
                 .data = s->data,
                 .count = s->node->values,
                 .state = state_at(s, row, 0),
                 .values = total ? s->values : values,
                 .changes = extents[KJ_CHANGES] ? kj_result_row(run->results[KJ_CHANGES], row) : NULL};
    for (unsigned i = 0; s->spare && i < 2; i++)
        t.spare[i] =
            (kj_state){s->spare + i * kj_state_bytes(s->node->qubits, false), s->node->qubits, false};
    if (s->has_tangent)
        t.tangent = state_at(s, row, 1);
    if (s->has_adjoint) {
        t.cotangent = kj_row(run->cotangents, row);
        t.adjoint = state_at(s, row, s->parts / 2);
        t.adjoint_tangent = s->has_tangent ? state_at(s, row, 3) : t.adjoint_tangent;
    }
    KJ_TRY(kj_turn_round(&t, error));
    double sum = 0;
    for (uint32_t i = 0; total && t.cotangent && i < t.count; i++)
        sum += t.cotangent[i] * s->values[i];
    if (total)
        *values = sum;
    for (unsigned order = 0; s->has_adjoint && order < s->parts / 2; order++)
        memset(kj_result_row(run->results[KJ_GRADIENTS + order], row), 0, s->node->columns * sizeof(double));
    return KJ_OK;
}

static void read_state_gradients(const sweeper *s, uint64_t row)
{
    const uint32_t *parts = kj_items_of(s->run.recipe, s->data->state_parts);
    for (unsigned order = 0; order < s->parts / 2; order++)
        for (size_t i = 0; i < s->data->state_parts.count; i++)
            kj_result_row(s->run.results[KJ_GRADIENTS + order], row)[s->sites + i] =
                2 * kj_state_part(state_at(s, row, s->parts / 2 + order), parts[i] / 2, parts[i] % 2);
}

static kj_status run_slice(sweeper *s, kj_error **error)
{
    uint32_t last = (uint32_t)s->data->stretches.count - 1;
    s->parts = 1 + s->has_tangent;
    for (uint64_t row = 0; row < s->run.batch.rows; row++)
        start_row(s, row);
    for (uint32_t i = 0; i <= last; i++) {
        KJ_TRY(sweep(s, i, false, error));
        KJ_TRY(i < last ? cross_input(s, i, false, error) : KJ_OK);
    }
    if (s->has_adjoint)
        add_adjoints(s);
    kj_run quiet = s->run;
    kj_run_share(&quiet, &s->run, 1, 0, s->has_adjoint ? 3 : 1);
    kj_run_enter(&quiet);
    for (uint64_t row = 0; row < s->run.batch.rows; row++)
        KJ_TRY(turn_row(s, &quiet, row, error));
    for (uint32_t i = last + 1; s->has_adjoint && i--;) {
        KJ_TRY(i < last ? cross_input(s, i, true, error) : KJ_OK);
        KJ_TRY(sweep(s, i, true, error));
    }
    for (uint64_t row = 0; s->has_adjoint && row < s->run.batch.rows; row++)
        read_state_gradients(s, row);
    return KJ_OK;
}

static size_t element_count(const kj_recipe_node *node, const kj_run *run)
{
    return ((const kj_sweeping *)kj_data_of(run->recipe, node))->stretches.count > 1 ? node->elements : 0;
}

static kj_scratch_size size_scratch(const kj_recipe_node *node, const kj_run *run)
{
    return (kj_scratch_size){4.0 * (double)element_count(node, run) +
                                 BINDING_DOUBLES * run->batch.binding_count +
                                 (node->readout == KJ_READ_GRADIENT ? node->values : 0),
                             0};
}

static kj_status run_sweeps(const kj_recipe_node *node, const kj_run *run, double *scratch, kj_error **error)
{
    const kj_readout_traits *traits = &kj_readouts[node->readout];
    sweeper s = {.node = node,
                 .data = kj_data_of(run->recipe, node),
                 .has_tangent = traits->takes_tangents,
                 .has_adjoint = traits->takes_cotangents,
                 .single = run->context->options.settings.single};
    size_t elements = element_count(node, run);
    s.sites = node->columns - (uint32_t)(s.data->state_parts.count + s.data->entries.count);
    s.elements = kj_take(&scratch, elements);
    s.tangents = memset(kj_take(&scratch, elements), 0, elements * sizeof(double));
    s.gradients[0] = kj_take(&scratch, elements);
    s.gradients[1] = kj_take(&scratch, elements);
    kj_binding *bindings = (kj_binding *)kj_take(&scratch, BINDING_DOUBLES * run->batch.binding_count);
    s.values = scratch;

    unsigned parts = (1U + s.has_tangent) << s.has_adjoint;
    unsigned spares = s.data->subject == KJ_OF_VARIANCES ? (1U + s.has_tangent) << s.single : 0;
    KJ_TRY(kj_check_whole_states(run->context, node->qubits, parts + spares, error));
    s.bytes = kj_state_bytes(node->qubits, s.single);
    uint64_t rows = kj_slice_rows(run, run->batch.rows, (double)(parts * s.bytes));
    s.states = kj_buffer_acquire((rows * parts + spares) * s.bytes);
    s.spare = s.states && spares ? s.states + rows * parts * s.bytes : NULL;
    kj_status status = s.states ? KJ_OK : kj_out_of_memory(error);
    for (uint64_t first = 0; status == KJ_OK && first < run->batch.rows; first += rows) {
        s.run = kj_run_slice(run, first, rows);
        s.run.batch = kj_batch_rebase(&s.run.batch, bindings);
        s.run.summation = NULL;
        status = run_slice(&s, error);
    }
    kj_buffer_release(s.states);
    return status;
}

const kj_rule kj_sweeps_rule = {"sweeps", size_scratch, run_sweeps};
