/* Consecutive rows with the same entries share a SET of numbers, so the rows u, u, v, u make three sets. A
 * processor runs one set at a time. A device is slow to answer, so it takes many at once. */
#include "runtime/rules/inputs.h"

#include <inttypes.h>
#include <string.h>

#include "ir/inputs.h"
#include "ir/tables.h"
#include "ir/unitarity.h"
#include "runtime/context.h"
#include "support/bits.h"

enum { ROWS_DOUBLES = sizeof(kj_rows) / sizeof(double) };

typedef struct input_run {
    const kj_run *run;
    const kj_input *inputs;
    size_t count;
    size_t set_length;             /* the circuit's numbers, and then those of the inputs */
    uint64_t most_sets, most_rows; /* in a part, but one set may have any number of rows */
    kj_rows *entries;              /* by input */
    double *sets;
    const double **row_numbers;
} input_run;

static input_run plan_parts(const kj_run *run)
{
    const kj_span *data = kj_data_of(run->recipe, kj_root(run->recipe));
    input_run r = {.run = run, .inputs = kj_items_of(run->recipe, *data), .count = data->count};
    double tables = 0;
    for (const kj_input *input = r.inputs; input < r.inputs + r.count; input++) {
        r.set_length = input->first_number + (input->prepares ? 1 : kj_input_elements(input));
        tables += input->prepares ? (double)kj_input_elements(input) : 0;
    }
    double set_bytes = ((double)r.set_length + tables) * sizeof(double);
    r.most_sets = run->is_remote ? kj_slice_rows(run, run->batch.rows, set_bytes) : 1;
    r.most_rows = run->is_remote ? kj_slice_rows(run, run->batch.rows, sizeof(double *)) : 1;
    return r;
}

/* An input is a whole parameter, so one binding has all of it. */
static kj_rows find_entries(const kj_batch *batch, const kj_input *input)
{
    const kj_binding *binding = kj_binding_of(batch, input->first_element);
    return (kj_rows){binding->values + batch->first_row * binding->stride +
                         (input->first_element - binding->first),
                     (int64_t)binding->stride};
}

static bool repeats(const kj_input *input, kj_rows entries, uint64_t row)
{
    return row && (!entries.stride || memcmp(kj_row(entries, row - 1), kj_row(entries, row),
                                             kj_input_elements(input) * sizeof(double)) == 0);
}

static kj_status check_row(const kj_run *run, const kj_input *input, const double *entries, uint64_t row,
                           kj_error **error)
{
    KJ_TRY(kj_run_poll(run, error));
    kj_error *fault = NULL;
    uint64_t length = kj_input_elements(input);
    kj_status status = input->prepares
                           ? kj_check_table(KJ_OP_PREPARE, input->qubits, 0, entries, length, &fault)
                           : kj_check_matrix(input->qubits, entries, length, &fault);
    if (status != KJ_OK)
        kj_error_set(error, status, "parameter '%s', in row %" PRIu64 " of the batch: %s",
                     kj_ir_parameter_of(run->context->circuit, input->first_element)->name,
                     run->batch.first_row + row, kj_error_message(fault));
    kj_error_free(fault);
    return status;
}

kj_status kj_check_entries(const kj_run *run, kj_error **error)
{
    if (kj_root(run->recipe)->rule != KJ_RULE_INPUTS || !run->batch.rows)
        return KJ_OK;
    input_run r = plan_parts(run);
    for (const kj_input *input = r.inputs; input < r.inputs + r.count; input++) {
        kj_rows entries = find_entries(&run->batch, input);
        for (uint64_t row = 0; row < run->batch.rows; row++)
            if (!repeats(input, entries, row))
                KJ_TRY(check_row(run, input, kj_row(entries, row), row, error));
    }
    return KJ_OK;
}

/* The row after the last that shares the set of `first`. */
static uint64_t find_set_end(const input_run *r, uint64_t first)
{
    uint64_t end = first + 1;
    for (; end < r->run->batch.rows; end++)
        for (size_t i = 0; i < r->count; i++)
            if (!repeats(&r->inputs[i], r->entries[i], end))
                return end;
    return end;
}

static void load_matrix(const kj_input *input, const double *entries, double *numbers)
{
    uint64_t size = kj_bit(input->qubits);
    for (uint64_t i = 0; i < size * size; i++) {
        const double *entry = entries + 2 * (input->inverse ? i % size * size + i / size : i);
        numbers[2 * i] = entry[0];
        numbers[2 * i + 1] = input->inverse ? -entry[1] : entry[1];
    }
}

/* `tables` gets a table for each state, after those that it has. False if memory ran out. */
static bool load_set(const input_run *r, uint64_t row, double *set, kj_ir *tables)
{
    const kj_operand targets[KJ_MAX_TABLE_QUBITS] = {0};
    if (r->inputs->first_number)
        memcpy(set, r->run->numbers, r->inputs->first_number * sizeof *set);
    bool ok = true;
    for (size_t i = 0; ok && i < r->count; i++) {
        const kj_input *input = &r->inputs[i];
        const double *entries = kj_row(r->entries[i], row);
        if (input->prepares) {
            set[input->first_number] = (double)tables->tables.count;
            ok = kj_ir_append_table(tables, KJ_OP_PREPARE, 0, entries, targets, input->qubits);
        } else {
            load_matrix(input, entries, set + input->first_number);
        }
    }
    return ok;
}

/* Makes the run of as many whole sets as fit, from row `first`. False if memory ran out. */
static bool load_part(const input_run *r, uint64_t first, kj_ir *tables, kj_run *part)
{
    uint64_t row = first, sets = 0;
    bool ok = kj_ir_share_tables(r->run->context->circuit, tables);
    while (ok && row < r->run->batch.rows && sets < r->most_sets) {
        uint64_t end = find_set_end(r, row);
        if (sets && end - first > r->most_rows)
            break;
        double *set = r->sets + sets++ * r->set_length;
        ok = load_set(r, row, set, tables);
        for (uint64_t i = row - first; i < KJ_MIN(end - first, r->most_rows); i++)
            r->row_numbers[i] = set;
        row = end;
    }
    *part = kj_run_slice(r->run, first, row - first);
    part->numbers = r->sets;
    part->row_numbers = sets > 1 ? r->row_numbers : NULL;
    part->tables = tables->tables.items;
    return ok;
}

static kj_scratch_size size_scratch(const kj_recipe_node *node, const kj_run *run)
{
    (void)node;
    input_run r = plan_parts(run);
    return (kj_scratch_size){(double)(ROWS_DOUBLES * r.count + r.most_rows + r.most_sets * r.set_length), 0};
}

static kj_status run_inputs(const kj_recipe_node *node, const kj_run *run, double *scratch, kj_error **error)
{
    input_run r = plan_parts(run);
    r.entries = (kj_rows *)kj_take(&scratch, ROWS_DOUBLES * r.count);
    r.row_numbers = (const double **)kj_take(&scratch, r.most_rows);
    r.sets = scratch;
    for (size_t i = 0; run->batch.rows && i < r.count; i++)
        r.entries[i] = find_entries(&run->batch, &r.inputs[i]);
    kj_status status = kj_check_entries(run, error);
    kj_run part;
    for (uint64_t row = 0; status == KJ_OK && row < run->batch.rows; row += part.batch.rows) {
        kj_ir tables = {0};
        bool ok = load_part(&r, row, &tables, &part);
        if (node->readout == KJ_READ_STATE)
            part.states += (row * kj_amplitude_bytes(&run->context->options.settings)) << node->qubits;
        status = ok ? kj_run_node(kj_child_of(run->recipe, node, 0), &part, error) : kj_out_of_memory(error);
        kj_ir_release(&tables);
    }
    return status;
}

const kj_rule kj_inputs_rule = {"inputs", size_scratch, run_inputs};
