/* The values of a row, the routines for ranges of ops, and the reading of outputs. */
#include <math.h>
#include <string.h>

#include "ir/tables.h"
#include "passes/reduce/light_cones.h"
#include "runtime/engines/linear/linear.h"
#include "runtime/system/buffers.h"
#include "runtime/system/locks.h"
#include "runtime/system/ranks.h"
#include "support/bits.h"

enum { MAX_SEGMENTS = 4096, GATHERED = 1024 };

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

static kj_status run_segment(const kj_linear_row *row, const kj_linear_segment *segment, const void *initial,
                             void *vector, bool held, double *gradient, kj_error **error)
{
    const kj_contributions *contributions = &segment->contributions;
    kj_binding binding = {row->values ? row->values + segment->first_element : NULL, 0, 0,
                          segment->linkage.elements};
    kj_batch batch = {0, row->run.batch.rows, &binding, 1, initial, 0};
    double *outputs = kj_allocate(contributions->count, sizeof *outputs);
    kj_status status =
        outputs ? kj_run_linked(&segment->linkage, &row->run, &batch, vector, held, outputs, NULL, error)
                : kj_out_of_memory(error);
    for (size_t i = 0; status == KJ_OK && gradient && i < contributions->count; i++)
        gradient[contributions->items[i].site] += contributions->items[i].weight * outputs[i];
    kj_free(outputs);
    return status;
}

kj_status kj_linear_run_range(const kj_linear_row *row, kj_op_range range, const void *initial, void *vector,
                              bool held, double *gradient, kj_error **error)
{
    kj_linear_segment *segment;
    kj_status status = find_segment(row->run.context, row->code, range, &segment, error);
    if (status == KJ_OK)
        status = run_segment(row, segment, initial, vector, held, gradient, error);
    kj_shared_release((kj_shared *)segment);
    return status;
}

kj_status kj_linear_apply(const kj_linear_row *row, void *vector, kj_error **error)
{
    const void *initial = row->initial ? row->initial : row->code->given ? vector : NULL;
    return kj_linear_run_range(row, all_ops(row->code), initial, vector, true, NULL, error);
}

static bool conjugate_tables(kj_linear_row *row, const kj_run *run)
{
    const kj_linear *l = &row->code->linear;
    bool ok = true;
    for (size_t i = 0; ok && i < l->conjugates.count; i++) {
        const kj_op *op = &l->source.ops.items[l->conjugates.items[i].origin];
        const void *table = run->tables[(size_t)row->values[*kj_arguments(&l->source, op)]];
        double *entries = kj_duplicate(table, kj_table_bytes(table));
        for (size_t k = 1; entries && k < kj_table_bytes(table) / sizeof *entries; k += 2)
            entries[k] = -entries[k];
        ok = entries && kj_ir_append_table(&row->conjugates, op->kind, 0, entries,
                                           kj_operands(&l->source, op), op->operand_count);
        kj_free(entries);
    }
    return ok;
}

static bool list_tables(kj_linear_row *row, const kj_run *run)
{
    const kj_linear *l = &row->code->linear;
    if (!conjugate_tables(row, run))
        return false;
    size_t made = row->conjugates.tables.count, given = 0;
    for (size_t i = 0; i < l->source.ops.count; i++)
        if (kj_has_table(&l->source.ops.items[i]))
            given =
                KJ_MAX(given, (size_t)row->values[*kj_arguments(&l->source, &l->source.ops.items[i])] + 1);
    const void **tables = (const void **)kj_allocate(given + made, sizeof *tables);
    row->run.tables = row->tables = tables;
    for (size_t i = 0; tables && i < given + made; i++)
        tables[i] = i < given ? run->tables[i] : row->conjugates.tables.items[i - given];
    for (size_t i = 0; i < made; i++)
        row->values[l->conjugates.items[i].value] = (double)(given + i);
    return tables;
}

kj_status kj_linear_row_start(kj_linear_row *row, const kj_linear_code *code, const kj_run *run,
                              kj_error **error)
{
    const kj_linear *l = &code->linear;
    const kj_ir *source = &l->source;
    *row = (kj_linear_row){.code = code, .run = kj_run_slice(run, 0, 1)};
    if (!run->batch.rows)
        return kj_linear_apply(row, NULL, error);
    row->values = kj_buffer_acquire((l->values + l->steps.count + source->elements + source->nodes.count) *
                                    sizeof *row->values);
    if (!row->values)
        return kj_out_of_memory(error);
    double *nodes = row->values + l->values + l->steps.count;
    row->growth = l->reversible ? row->values + l->values : NULL;
    row->run.numbers = row->values;
    kj_evaluate_leaf(source, run, row->values, nodes);
    for (size_t i = 0; i < l->angles.count; i++) {
        row->values[l->angles.items[i].value] = nodes[l->angles.items[i].origin];
        if (!isfinite(nodes[l->angles.items[i].origin]))
            return kj_explain(KJ_INVALID, error);
    }
    return (!l->conjugates.count || list_tables(row, run)) && kj_linear_fill(l, row->values, row->growth)
               ? KJ_OK
               : kj_out_of_memory(error);
}

void kj_linear_row_release(kj_linear_row *row)
{
    kj_free((void *)row->tables);
    kj_ir_release(&row->conjugates);
    kj_buffer_release(row->values);
}

/* Entries of the vector that are fetched together. */
typedef struct gathering {
    uint64_t indices[GATHERED];
    uint32_t owners[GATHERED], count;
    double parts[2 * GATHERED];
} gathering;

static kj_status add_gathered(const kj_team *team, const kj_store *store, kj_held vector, gathering *g,
                              const kj_functional *functionals, double *results, kj_error **error)
{
    KJ_TRY(store->amplitudes(team, vector, g->indices, g->count, g->parts, error));
    for (size_t i = 0; i < g->count; i++) {
        const kj_functional *f = &functionals[g->owners[i]];
        double part = g->parts[2 * i + f->turns % 2];
        results[g->owners[i]] +=
            kj_parity(g->indices[i] & f->signs) != (f->turns == 1 || f->turns == 2) ? -part : part;
    }
    g->count = 0;
    return KJ_OK;
}

kj_status kj_read_functionals(const kj_team *team, const kj_store *store, kj_held vector,
                              const kj_functional *functionals, size_t count, double *results,
                              kj_error **error)
{
    gathering *g = kj_buffer_acquire(sizeof *g);
    if (!g)
        return kj_out_of_memory(error);
    kj_status status = KJ_OK;
    g->count = 0;
    memset(results, 0, count * sizeof *results);
    for (size_t i = 0; status == KJ_OK && i < count; i++) {
        for (uint64_t subset = 0; status == KJ_OK && !functionals[i].vanishes;) {
            g->owners[g->count] = (uint32_t)i;
            g->indices[g->count++] = functionals[i].base | subset;
            if (g->count == GATHERED)
                status = add_gathered(team, store, vector, g, functionals, results, error);
            subset = kj_next_subset(subset, functionals[i].free);
            if (!subset)
                break;
        }
    }
    if (status == KJ_OK && g->count)
        status = add_gathered(team, store, vector, g, functionals, results, error);
    /* What rounding leaves of a probability of 0 must not pass for an outcome. */
    for (size_t i = 0; i < count; i++)
        if (functionals[i].is_probability && results[i] < (vector.single ? 1e-7 : 1e-15))
            results[i] = 0;
    kj_buffer_release(g);
    return status;
}
