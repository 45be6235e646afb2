/* The routines for ranges of ops. */
#include <math.h>

#include "passes/reduce/light_cones.h"
#include "runtime/engines/linear/linear.h"
#include "runtime/system/locks.h"
#include "runtime/system/ranks.h"
#include "support/bits.h"

enum { MAX_SEGMENTS = 4096 };

void kj_linear_code_open(kj_linear_code *code, bool given)
{
    code->given = given;
    code->segments =
        (kj_lru){.max_entries = MAX_SEGMENTS, .max_bytes = SIZE_MAX, .lock = kj_lock, .unlock = kj_unlock};
}

void kj_linear_code_close(kj_linear_code *code)
{
    kj_lru_release(&code->segments);
    kj_linear_release(&code->linear);
}

kj_estimate kj_linear_estimate(const kj_linear *linear)
{
    uint32_t width = linear->ir.qubits, copies = linear->reversible;
    return (kj_estimate){kj_region_cost(width + copies, (double)linear->ir.ops.count * (1 + copies)),
                         ldexp(16, (int)(width + copies)), width};
}

kj_status kj_linear_check(const kj_context *context, uint32_t width, const kj_query *query, kj_error **error)
{
    bool reverses = kj_readouts[query->readout].takes_cotangents && query->columns;
    KJ_TRY(kj_check_store(context, width, 1 + reverses, error));
    return reverses || query->given
               ? kj_check_whole_states(context, width, 1 + reverses + query->given, error)
               : KJ_OK;
}

static void destroy(kj_shared *shared)
{
    kj_linear_segment *segment = (kj_linear_segment *)shared;
    kj_unlink(&segment->linkage);
    kj_free(segment->contributions.items);
    kj_free(segment);
}

static kj_status write_segment(const kj_context *context, const kj_linear_code *code, kj_op_range range,
                               kj_linear_segment *segment, kj_error **error)
{
    kj_ir ir = {0};
    if (!(range.direction == KJ_FORWARD
              ? kj_linear_forward(&code->linear, range.first, range.end, &ir)
              : kj_linear_backward(&code->linear, range.first, range.end,
                                   range.direction == KJ_BACKWARD_TO_START, &ir, &segment->contributions))) {
        kj_ir_release(&ir);
        return kj_out_of_memory(error);
    }
    /* Equal layers of a deep circuit then share a routine. */
    segment->first_element = kj_ir_trim_elements(&ir);
    segment->linkage.elements = ir.elements;
    bool given = code->given || range.first || range.direction != KJ_FORWARD;
    return kj_link_routine(context, &ir, KJ_KEEP | KJ_PARTLY | (given ? KJ_GIVEN : 0), &segment->linkage,
                           error);
}

/* The caller releases it, even after a failure. */
static kj_status find_segment(const kj_context *context, const kj_linear_code *code, kj_op_range range,
                              kj_linear_segment **segment, kj_error **error)
{
    kj_lru *cache = (kj_lru *)&code->segments;
    kj_digest key = {(uint64_t)range.first << 32 | range.end, range.direction};
    *segment = (kj_linear_segment *)kj_lru_find(cache, key);
    if (*segment)
        return KJ_OK;
    *segment = kj_allocate(1, sizeof **segment);
    if (!*segment)
        return kj_out_of_memory(error);
    (*segment)->shared = (kj_shared){1, 0, destroy};
    KJ_TRY(write_segment(context, code, range, *segment, error));
    return kj_lru_add(cache, key, &(*segment)->shared) ? KJ_OK : kj_out_of_memory(error);
}

static kj_op_range all_ops(const kj_linear_code *code)
{
    return (kj_op_range){0, (uint32_t)code->linear.ir.ops.count, KJ_FORWARD};
}

kj_status kj_linear_emit(const kj_context *context, const kj_linear_code *code, const kj_emission *emission,
                         kj_text *text, kj_error **error)
{
    kj_linear_segment *segment;
    kj_status status = find_segment(context, code, all_ops(code), &segment, error);
    if (status == KJ_OK)
        status = kj_routine_emit(segment->linkage.routine, context, emission, text, error);
    kj_shared_release((kj_shared *)segment);
    return status;
}

kj_status kj_linear_cost(const kj_context *context, const kj_linear_code *code, kj_cost *cost,
                         kj_error **error)
{
    kj_linear_segment *segment;
    cost->state_bytes = fmax(cost->state_bytes, ldexp(kj_amplitude_bytes(&context->options.settings),
                                                      (int)code->linear.ir.qubits + code->linear.reversible));
    kj_status status = find_segment(context, code, all_ops(code), &segment, error);
    if (status == KJ_OK)
        status = kj_routine_cost(segment->linkage.routine, context, cost, error);
    kj_shared_release((kj_shared *)segment);
    return status;
}

static kj_status run_segment(const kj_linear_batch *b, const kj_linear_segment *segment, kj_batch batch,
                             void *vectors, bool held, double *gradients, kj_error **error)
{
    const kj_linear *l = &b->code->linear;
    const kj_contributions *contributions = &segment->contributions;
    kj_binding binding = {b->values ? b->values + segment->first_element : NULL,
                          batch.rows > 1 ? l->values : 0, 0, segment->linkage.elements};
    batch.bindings = &binding;
    double *outputs = kj_allocate(batch.rows * contributions->count, sizeof *outputs), *next = outputs;
    uint64_t own_rows = b->values && b->numbers_differ && batch.rows > 1 ? batch.rows : 0;
    const double **own = own_rows ? (const double **)kj_allocate(own_rows, sizeof *own) : NULL;
    for (uint64_t row = 0; own && row < own_rows; row++)
        own[row] = kj_linear_values(b, row);
    kj_run run = b->run;
    run.row_numbers = own;
    kj_status status = outputs && (own || !own_rows) ? kj_run_linked(&segment->linkage, &run, &batch, vectors,
                                                                     held, outputs, NULL, error)
                                                     : kj_out_of_memory(error);
    for (uint64_t row = 0; status == KJ_OK && gradients && row < batch.rows;
         row++, gradients += l->sites.count)
        for (size_t i = 0; i < contributions->count; i++)
            gradients[contributions->items[i].site] += contributions->items[i].weight * *next++;
    kj_free((void *)own);
    kj_free(outputs);
    return status;
}

kj_status kj_linear_run_range(const kj_linear_batch *batch, kj_op_range range, const void *initial,
                              void *vectors, bool held, double *gradients, kj_error **error)
{
    uint64_t rows = batch->run.batch.rows;
    uint64_t stride =
        rows > 1 ? kj_linear_bytes(batch->code, &batch->run) << (range.direction != KJ_FORWARD) : 0;
    kj_linear_segment *segment;
    kj_status status = find_segment(batch->run.context, batch->code, range, &segment, error);
    if (status == KJ_OK)
        status = run_segment(batch, segment, (kj_batch){0, rows, NULL, 1, initial, stride}, vectors, held,
                             gradients, error);
    kj_shared_release((kj_shared *)segment);
    return status;
}

kj_status kj_linear_apply(const kj_linear_batch *batch, void *vectors, kj_error **error)
{
    const void *initial = batch->initial ? batch->initial : batch->code->given ? vectors : NULL;
    return kj_linear_run_range(batch, all_ops(batch->code), initial, vectors, true, NULL, error);
}

typedef struct reading {
    const kj_linear_batch *batch;
    kj_use_states read;
    const void *context;
} reading;

static kj_status apply_and_read(const void *context, const kj_run *run, kj_held vectors, kj_error **error)
{
    const reading *r = context;
    kj_linear_batch batch = *r->batch;
    batch.run = *run;
    KJ_TRY(kj_linear_apply(&batch, vectors.states, error));
    return r->read(r->context, run, vectors, error);
}

kj_status kj_linear_apply_and_read(const kj_linear_batch *batch, kj_use_states read, const void *context,
                                   kj_error **error)
{
    return kj_lend_states(&batch->run, batch->code->linear.ir.qubits, batch->run.batch.rows, apply_and_read,
                          &(reading){batch, read, context}, error);
}
