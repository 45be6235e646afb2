/* The values of a batch's rows. */
#include <math.h>
#include <string.h>

#include "ir/tables.h"
#include "runtime/engines/linear/linear.h"
#include "runtime/system/buffers.h"
#include "support/bits.h"

enum {
    COPIES = 4, /* about as many vectors as a gradient keeps for each row */
    /* On a processor, a few small rows fill the lanes and share the cost of a run. More gain nothing. */
    HOST_ROWS = 8,
    HOST_BYTES = 1 << 19,
};

/* A step that is too wide for a MAP takes its entries as numbers, which only a device lets rows differ in. */
static bool has_rates_among_numbers(const kj_linear *l)
{
    for (size_t i = 0; i < l->factors.count; i++)
        if (l->steps.items[l->factors.items[i].step].targets > KJ_MAX_MAP_TARGETS)
            return true;
    return false;
}

uint64_t kj_linear_batch_rows(const kj_linear_code *code, const kj_run *run)
{
    const kj_linear *l = &code->linear;
    if (run->context->group || (!run->is_remote && has_rates_among_numbers(l)))
        return 1;
    double bytes = (double)kj_linear_bytes(code, run) + (double)l->values * sizeof(double);
    double rows = run->is_remote ? (double)run->context->backend->store->batch_bytes / COPIES / bytes
                                 : fmin(HOST_BYTES / bytes, HOST_ROWS);
    return (uint64_t)fmax(rows, 1);
}

static size_t table_index(const kj_linear_batch *batch, uint64_t row, const kj_op *op)
{
    return (size_t)kj_linear_values(batch, row)[*kj_arguments(&batch->code->linear.source, op)];
}

static bool add_conjugate(kj_linear_batch *batch, const kj_op *op, const void *table)
{
    double *entries = kj_duplicate(table, kj_table_bytes(table));
    for (size_t k = 1; entries && k < kj_table_bytes(table) / sizeof *entries; k += 2)
        entries[k] = -entries[k];
    bool ok = entries && kj_ir_append_table(&batch->conjugates, op->kind, 0, entries,
                                            kj_operands(&batch->code->linear.source, op), op->operand_count);
    kj_free(entries);
    return ok;
}

/* The conjugates are numbered from `given`. A row that has the table of the one before shares its conjugate.
 */
static bool conjugate_tables(kj_linear_batch *batch, const kj_run *run, size_t given)
{
    const kj_linear *l = &batch->code->linear;
    for (size_t i = 0; i < l->conjugates.count; i++) {
        const kj_op *op = &l->source.ops.items[l->conjugates.items[i].origin];
        for (uint64_t row = 0; row < batch->run.batch.rows; row++) {
            size_t index = table_index(batch, row, op);
            if ((!row || index != table_index(batch, row - 1, op)) &&
                !add_conjugate(batch, op, run->tables[index]))
                return false;
            kj_linear_values(batch, row)[l->conjugates.items[i].value] =
                (double)(given + batch->conjugates.tables.count - 1);
        }
    }
    return true;
}

static bool list_tables(kj_linear_batch *batch, const kj_run *run)
{
    const kj_ir *source = &batch->code->linear.source;
    size_t given = 0;
    for (const kj_op *op = source->ops.items; op < source->ops.items + source->ops.count; op++)
        for (uint64_t row = 0; kj_has_table(op) && row < batch->run.batch.rows; row++)
            given = KJ_MAX(given, table_index(batch, row, op) + 1);
    if (!conjugate_tables(batch, run, given))
        return false;
    size_t count = given + batch->conjugates.tables.count;
    const void **tables = (const void **)kj_allocate(count, sizeof *tables);
    batch->run.tables = batch->tables = tables;
    for (size_t i = 0; tables && i < count; i++)
        tables[i] = i < given ? run->tables[i] : batch->conjugates.tables.items[i - given];
    return tables;
}

bool kj_linear_batch_fill(const kj_linear_batch *batch)
{
    const kj_linear *l = &batch->code->linear;
    double *own = batch->growth ? batch->growth + l->steps.count : NULL;
    for (uint64_t row = 0; row < batch->run.batch.rows; row++) {
        if (!kj_linear_fill(l, kj_linear_values(batch, row), own))
            return false;
        for (size_t i = 0; own && i < l->steps.count; i++)
            batch->growth[i] = row ? fmax(batch->growth[i], own[i]) : own[i];
    }
    return true;
}

kj_status kj_linear_batch_start(kj_linear_batch *batch, const kj_linear_code *code, const kj_run *run,
                                const kj_words *chosen, kj_error **error)
{
    const kj_linear *l = &code->linear;
    const kj_ir *source = &l->source;
    *batch = (kj_linear_batch){
        .code = code, .run = *run, .numbers_differ = run->row_numbers || has_rates_among_numbers(l)};
    batch->run.row_numbers = NULL; /* its rows may not be the run's, and `values` has each one's numbers */
    uint64_t rows = batch->run.batch.rows = chosen ? chosen->count : run->batch.rows;
    if (!rows)
        return kj_linear_apply(batch, NULL, error);
    batch->values = kj_buffer_acquire(
        (rows * l->values + 2 * l->steps.count + source->elements + source->nodes.count) * sizeof(double));
    if (!batch->values)
        return kj_out_of_memory(error);
    double *growth = kj_linear_values(batch, rows), *nodes = growth + 2 * l->steps.count;
    batch->growth = l->reversible ? growth : NULL;
    batch->run.numbers = batch->values;
    for (uint64_t row = 0; row < rows; row++) {
        double *values = kj_linear_values(batch, row);
        kj_run own = kj_run_slice(run, chosen ? chosen->items[row] : row, 1);
        kj_evaluate_leaf(source, &own, values, nodes);
        for (size_t i = 0; i < l->angles.count; i++) {
            values[l->angles.items[i].value] = nodes[l->angles.items[i].origin];
            if (!isfinite(nodes[l->angles.items[i].origin]))
                return kj_explain(KJ_INVALID, error);
        }
    }
    return (!l->conjugates.count || list_tables(batch, run)) && kj_linear_batch_fill(batch)
               ? KJ_OK
               : kj_out_of_memory(error);
}

void kj_linear_batch_release(kj_linear_batch *batch)
{
    kj_free((void *)batch->tables);
    kj_ir_release(&batch->conjugates);
    kj_buffer_release(batch->values);
}
