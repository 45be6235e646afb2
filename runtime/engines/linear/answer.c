/* Each readout of a linear circuit's outputs, from forward runs and gradients.
 *
 * An output is linear in each rate, and has one or two frequencies in each angle. So its change along a
 * tangent, and that of its gradient, is an exact sum over shifted copies: two or four for each site that the
 * tangent moves. A Jacobian's or a Hessian's tangents move few. For one that moves many, a row has instead a
 * copy for each output, which gives that output's gradient. The copies, of whichever rows, make batches of
 * their own. */
#include <string.h>

#include "runtime/engines/linear/linear.h"
#include "runtime/system/buffers.h"
#include "runtime/system/ranks.h"
#include "support/bits.h"

typedef struct wanted_outputs {
    const kj_linear *l;
    double *outputs;
} wanted_outputs;

static kj_status read_outputs(const void *context, const kj_run *run, kj_held vectors, kj_error **error)
{
    const wanted_outputs *w = context;
    return kj_read_functionals(&run->team, run->context->backend->store, vectors, w->l->outputs.items,
                               w->l->outputs.count, w->outputs, error);
}

static kj_status evaluate(const kj_linear_batch *batch, double *outputs, kj_error **error)
{
    return kj_linear_apply_and_read(batch, read_outputs, &(wanted_outputs){&batch->code->linear, outputs},
                                    error);
}

/* For each row, its outputs and its gradient. */
typedef struct linear_scratch {
    double *outputs, *gradients;
} linear_scratch;

static uint64_t count_shifts(const kj_linear_batch *batch, kj_rows tangents)
{
    const kj_shifts *shifts = &batch->code->linear.shifts;
    uint64_t count = 0;
    for (uint64_t row = 0; row < batch->run.batch.rows; row++)
        for (size_t i = 0; i < shifts->count; i++)
            count += kj_row(tangents, row)[shifts->items[i].site] != 0;
    return count;
}

typedef struct copy_origin {
    uint64_t row;
    const kj_shift *shift; /* NULL for the row itself */
    uint64_t output;       /* for GRADIENT_OF_OUTPUT */
} copy_origin;

/* What each copy gives. */
typedef enum copy_task { SHIFTED_OUTPUTS, SHIFTED_GRADIENT, GRADIENT_OF_OUTPUT } copy_task;

/* Copies that are waiting to run. Each array has a part for each. */
typedef struct row_copies {
    const kj_linear_batch *whole;
    copy_task task;
    kj_rows whole_cotangents, tangents;
    linear_scratch unshifted;
    kj_results changes;
    kj_linear_batch batch;
    copy_origin *origins;
    double *cotangents, *outputs, *gradients;
    char *initial; /* NULL unless they need copies of those vectors too */
} row_copies;

static void add_copy(row_copies *c, copy_origin origin)
{
    const kj_linear *l = &c->batch.code->linear;
    uint64_t place = c->batch.run.batch.rows++;
    double *values = kj_linear_values(&c->batch, place),
           *cotangent = c->cotangents + place * l->outputs.count;
    memcpy(values, kj_linear_values(c->whole, origin.row), l->values * sizeof *values);
    if (origin.shift)
        values[l->sites.items[origin.shift->site].value] += origin.shift->shift;
    c->origins[place] = origin;
    for (size_t i = 0; c->task != SHIFTED_OUTPUTS && i < l->outputs.count; i++)
        cotangent[i] =
            c->task == SHIFTED_GRADIENT ? kj_row(c->whole_cotangents, origin.row)[i] : i == origin.output;
    size_t bytes = kj_linear_bytes(c->batch.code, &c->batch.run);
    if (c->initial)
        memcpy(c->initial + place * bytes, c->whole->initial + origin.row * bytes, bytes);
    else if (c->whole->initial)
        c->batch.initial = c->whole->initial + origin.row * bytes;
}

static double dot(const double *a, const double *b, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

static void read_copy(const row_copies *c, uint64_t place)
{
    const kj_linear *l = &c->batch.code->linear;
    copy_origin origin = c->origins[place];
    size_t count = l->outputs.count, sites = c->task == SHIFTED_OUTPUTS ? 0 : l->sites.count;
    size_t length = c->task == SHIFTED_GRADIENT ? sites : count;
    const double *outputs = c->outputs + place * count, *gradient = c->gradients + place * sites;
    const double *tangent = kj_row(c->tangents, origin.row);
    double *sums = kj_result_row(c->changes, origin.row);
    if (c->task == GRADIENT_OF_OUTPUT) {
        c->unshifted.outputs[origin.row * count + origin.output] = outputs[origin.output];
        sums[origin.output] = dot(gradient, tangent, sites);
    } else if (origin.shift) {
        const double *own = c->task == SHIFTED_GRADIENT ? gradient : outputs;
        double weight = tangent[origin.shift->site] * origin.shift->coefficient;
        for (size_t k = 0; k < length; k++)
            sums[k] += weight * own[k];
    } else {
        memcpy(c->unshifted.outputs + origin.row * count, outputs, count * sizeof *outputs);
        memcpy(c->unshifted.gradients + origin.row * sites, gradient, sites * sizeof *gradient);
        memset(sums, 0, length * sizeof *sums);
    }
}

static kj_status run_copies(row_copies *c, kj_error **error)
{
    kj_rows cotangents = {c->cotangents, (int64_t)c->batch.code->linear.outputs.count};
    if (c->task != GRADIENT_OF_OUTPUT && !kj_linear_batch_fill(&c->batch))
        return kj_out_of_memory(error);
    KJ_TRY(c->task == SHIFTED_OUTPUTS
               ? evaluate(&c->batch, c->outputs, error)
               : kj_linear_gradient(&c->batch, cotangents, c->outputs, c->gradients, error));
    for (uint64_t place = 0; place < c->batch.run.batch.rows; place++)
        read_copy(c, place);
    c->batch.run.batch.rows = 0;
    return KJ_OK;
}

/* Runs them `most` at a time. `left` counts them all. */
static kj_status copy_rows(row_copies *c, uint64_t left, uint64_t most, kj_error **error)
{
    const kj_linear *l = &c->batch.code->linear;
    bool shifts = c->task != GRADIENT_OF_OUTPUT;
    for (uint64_t row = 0; row < c->whole->run.batch.rows; row++) {
        for (size_t i = 0; i < (shifts ? 1 + l->shifts.count : l->outputs.count); i++) {
            const kj_shift *shift = shifts && i ? &l->shifts.items[i - 1] : NULL;
            if (shift && kj_row(c->tangents, row)[shift->site] == 0)
                continue;
            add_copy(c, (copy_origin){row, shift, i});
            if (!--left || c->batch.run.batch.rows == most)
                KJ_TRY(run_copies(c, error));
        }
    }
    return KJ_OK;
}

/* Fills the outputs and the changes. For SHIFTED_GRADIENT those are of the gradients, which it fills too. */
static kj_status find_changes(const kj_linear_batch *batch, copy_task task, kj_rows cotangents,
                              kj_rows tangents, linear_scratch s, kj_results changes, kj_error **error)
{
    enum { ORIGIN_DOUBLES = sizeof(copy_origin) / sizeof(double) };
    const kj_linear *l = &batch->code->linear;
    uint64_t rows = batch->run.batch.rows;
    uint64_t count =
        task == GRADIENT_OF_OUTPUT ? rows * l->outputs.count : rows + count_shifts(batch, tangents);
    uint64_t most = KJ_MIN(KJ_MAX(count, 1), kj_linear_batch_rows(batch->code, &batch->run));
    size_t initial_bytes = batch->initial && most > 1 ? most * kj_linear_bytes(batch->code, &batch->run) : 0;
    size_t doubles = most * (l->values + ORIGIN_DOUBLES + 2 * l->outputs.count + l->sites.count);
    char *memory = kj_buffer_acquire(initial_bytes + doubles * sizeof(double));
    if (!memory)
        return kj_out_of_memory(error);
    double *room = (double *)(memory + initial_bytes);
    row_copies c = {.whole = batch,
                    .task = task,
                    .whole_cotangents = cotangents,
                    .tangents = tangents,
                    .unshifted = s,
                    .changes = changes,
                    .batch = *batch,
                    .initial = initial_bytes ? memory : NULL};
    c.batch.run.batch.rows = 0;
    c.batch.run.numbers = c.batch.values = kj_take(&room, most * l->values);
    c.batch.growth = task == SHIFTED_OUTPUTS ? NULL : batch->growth;
    c.batch.initial = c.initial;
    c.origins = (copy_origin *)kj_take(&room, most * ORIGIN_DOUBLES);
    c.cotangents = kj_take(&room, most * l->outputs.count);
    c.outputs = kj_take(&room, most * l->outputs.count);
    c.gradients = room;

    batch->run.team.watch->span = 0;
    kj_status status = copy_rows(&c, count, most, error);
    kj_buffer_release(memory);
    return status;
}

/* Fills the outputs and their changes. That is by a gradient for each output, if it takes fewer runs. */
static kj_status change_outputs(const kj_linear_batch *batch, kj_rows tangents, linear_scratch s,
                                kj_results changes, kj_error **error)
{
    enum { RUNS_IN_GRADIENT = 4 };
    const kj_linear *l = &batch->code->linear;
    bool shifts =
        count_shifts(batch, tangents) <= RUNS_IN_GRADIENT * l->outputs.count * batch->run.batch.rows;
    if (!shifts)
        KJ_TRY(kj_check_whole_states(batch->run.context, l->ir.qubits, 2, error));
    return find_changes(batch, shifts ? SHIFTED_OUTPUTS : GRADIENT_OF_OUTPUT, (kj_rows){0}, tangents, s,
                        changes, error);
}

static kj_status answer(kj_linear_batch *batch, kj_readout readout, kj_rows cotangents, kj_rows tangents,
                        const kj_results results[KJ_RESULTS], linear_scratch s, kj_error **error)
{
    const kj_linear *l = &batch->code->linear;
    const uint8_t *extents = kj_readouts[readout].extents;
    uint64_t rows = batch->run.batch.rows;
    size_t outputs = l->outputs.count, sites = l->sites.count;
    if (extents[KJ_CHANGES] && results[KJ_CHANGES].values)
        KJ_TRY(change_outputs(batch, tangents, s, results[KJ_CHANGES], error));
    else if (!kj_readouts[readout].takes_cotangents || !l->reversible)
        KJ_TRY(evaluate(batch, s.outputs, error));
    else if (extents[KJ_GRADIENT_CHANGES] && results[KJ_GRADIENT_CHANGES].values)
        KJ_TRY(find_changes(batch, SHIFTED_GRADIENT, cotangents, tangents, s, results[KJ_GRADIENT_CHANGES],
                            error));
    else
        KJ_TRY(kj_linear_gradient(batch, cotangents, s.outputs, s.gradients, error));

    if (extents[KJ_VALUES] == KJ_BY_VALUE)
        kj_copy_results(results[KJ_VALUES], (kj_results){s.outputs, outputs}, rows, outputs);
    for (uint64_t row = 0; extents[KJ_VALUES] == KJ_SCALAR && results[KJ_VALUES].values && row < rows; row++)
        *kj_result_row(results[KJ_VALUES], row) =
            dot(kj_row(cotangents, row), s.outputs + row * outputs, outputs);
    if (extents[KJ_GRADIENTS])
        kj_copy_results(results[KJ_GRADIENTS], (kj_results){s.gradients, sites}, rows, sites);
    return KJ_OK;
}

kj_status kj_linear_answer(kj_linear_batch *batch, kj_readout readout, kj_rows cotangents, kj_rows tangents,
                           const kj_results results[KJ_RESULTS], kj_error **error)
{
    const kj_linear *l = &batch->code->linear;
    size_t outputs = batch->run.batch.rows * l->outputs.count, sites = batch->run.batch.rows * l->sites.count;
    double *memory = kj_allocate(outputs + sites, sizeof *memory);
    if (!memory)
        return kj_out_of_memory(error);
    linear_scratch s = {memory, memory + outputs};
    kj_status status = answer(batch, readout, cotangents, tangents, results, s, error);
    kj_free(memory);
    return status;
}
