#include "frontend/cli/inputs.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "frontend/cli/display.h"
#include "frontend/cli/formats/npy.h"

const flag input_flags[] = {
    {"--param", "NAME=V[,V...]", "a parameter's value, such as 0.5 or pi/4; commas fill an array",
     FLAG_REPEATS},
    {"--params", "FILE",
     "a batch, from CSV or .npy: a row for each run, with columns named by a header or in the "
     "order of declaration",
     FLAG_ONCE},
    {"--initial-state", "IN.npy", "start from this state, or batch of states", FLAG_ONCE},
    {0},
};

static void read_assignment(call_inputs *inputs, const char *assignment, unsigned leniency, bool *taken)
{
    char *name = formatted("%s", assignment + strspn(assignment, " ")), *end = strrchr(name, '=');
    if (!end)
        fail(KJ_INVALID, "--param needs NAME=VALUE, not '%s'", assignment);
    char *list = end + 1;
    while (end > name && end[-1] == ' ')
        end--;
    *end = '\0';
    element_range range;
    if (!find_elements(&inputs->names, name, &range)) {
        if (leniency & IGNORE_UNKNOWN_NAMES)
            return;
        fail(KJ_INVALID, "there is no parameter '%s'; %s", name, describe_parameters(&inputs->names));
    }
    size_t count = *list != '\0';
    for (const char *at = list; *at; at++)
        count += *at == ',';
    if (count != range.count)
        fail(KJ_INVALID, "--param %s needs %s, but has %zu%s", name, spell_count(range.count, "value").text,
             count,
             range.count == 1 && count > 1 ? ". Commas fill an array; for a batch, use --params FILE." : "");
    for (size_t element = range.first; element < range.first + count; element++) {
        const char *text = strsep(&list, ",");
        if (taken[element])
            fail(KJ_INVALID, "--param gives '%s' a value twice", element_name(&inputs->names, element));
        if (!parse_value(text, &inputs->shared[element]))
            fail(KJ_INVALID, "--param %s needs a finite number such as 0.5 or pi/4, not '%s'", name, text);
        taken[element] = true;
    }
}

static void complete_values(call_inputs *inputs, unsigned leniency, const bool *taken)
{
    size_t missing = 0, first = 0;
    for (size_t element = inputs->names.elements; element--;) {
        if (taken[element])
            continue;
        /* Distinct, and within the domain of every function that an angle may use. */
        inputs->shared[element] = 0.1 + 0.8 * fmod(0.6180339887498949 * (double)(element + 1), 1);
        missing++;
        first = element;
    }
    if (!missing || leniency & INVENT_MISSING_VALUES)
        return;
    char *name = element_name(&inputs->names, first);
    fail(KJ_INVALID,
         "the parameter '%s' has no value%s. Give it with --param '%s=VALUE', or as a column of --params.",
         name, missing > 1 ? formatted(" (nor %s)", spell_count(missing - 1, "other").text) : "", name);
}

static void bind_values(call_inputs *inputs, kj_call *call)
{
    const parameter_names *names = &inputs->names;
    const value_table *table = &inputs->table;
    size_t *columns = allocate(names->elements, sizeof *columns); /* from 1; 0 for none */
    for (size_t column = 0; column < table->columns; column++)
        columns[table->elements[column]] = column + 1;
    bool *varies = allocate(names->count, sizeof *varies);
    size_t varying_elements = 0;
    for (uint32_t i = 0; i < names->count; i++) {
        for (size_t k = 0; k < names->ranges[i].count; k++)
            varies[i] |= columns[names->ranges[i].first + k] != 0;
        varying_elements += varies[i] ? names->ranges[i].count : 0;
    }

    double *next = allocate(table->rows, varying_elements * sizeof *next);
    for (uint32_t i = 0; i < names->count; i++) {
        element_range range = names->ranges[i];
        if (!varies[i]) {
            MUST(kj_call_bind(call, i, inputs->shared + range.first, range.count, 0, &error));
            continue;
        }
        const double *start = next;
        for (size_t row = 0; row < table->rows; row++)
            for (size_t k = range.first; k < range.first + range.count; k++)
                *next++ =
                    columns[k] ? table->values[row * table->columns + columns[k] - 1] : inputs->shared[k];
        MUST(kj_call_bind(call, i, start, table->rows * range.count, range.count, &error));
    }
}

void bind_inputs(call_inputs *inputs, const arguments *given, const kj_circuit *circuit, unsigned leniency,
                 kj_call *call)
{
    *inputs = (call_inputs){.names = list_parameters(circuit), .rows = 1};
    inputs->shared = allocate(inputs->names.elements, sizeof *inputs->shared);
    bool *taken = allocate(inputs->names.elements, sizeof *taken);
    const char *value;
    for (size_t cursor = 0; (value = next_flag_value(given, "--param", &cursor));)
        read_assignment(inputs, value, leniency, taken);
    value = flag_value(given, "--params");
    if (value) {
        inputs->table = read_table(value, &inputs->names, taken);
        inputs->rows = inputs->table.rows;
        inputs->batched = true;
    }
    for (size_t i = 0; i < inputs->table.columns && i < NAMED_COLUMNS; i++)
        inputs->column_names[i] = element_name(&inputs->names, inputs->table.elements[i]);
    complete_values(inputs, leniency, taken);
    value = flag_value(given, "--initial-state");
    if (value) {
        inputs->state_file = read_file(value);
        const char *name = inputs->state_file.name;
        npy_array array = npy_parse(&inputs->state_file);
        uint32_t qubits = kj_circuit_qubits(circuit);
        if (array.rank < 1 || array.rank > 2 || !array.count || qubits >= 64 ||
            array.shape[array.rank - 1] != (uint64_t)1 << qubits)
            fail(KJ_INVALID, "'%s' has the shape %s, but this circuit needs (2^%u,) or (rows, 2^%u)", name,
                 npy_shape_text(array.shape, array.rank), qubits, qubits);
        size_t rows = array.count >> qubits;
        if (array.rank == 2 && !inputs->batched) {
            inputs->batched = true;
            inputs->rows = rows;
        }
        if (rows != 1 && rows != inputs->rows)
            fail(KJ_INVALID, "'%s' has %zu states, but --params has %s", name, rows,
                 spell_count(inputs->rows, "row").text);
    }
    kj_call_set_rows(call, inputs->rows);
    bind_values(inputs, call);
}

void bind_initial_state(call_inputs *inputs, const kj_program *program, kj_call *call)
{
    if (!inputs->state_file.bytes)
        return;
    npy_array array = npy_parse(&inputs->state_file);
    uint32_t qubits = kj_program_qubits(program), amplitude_bytes = kj_program_amplitude_bytes(program);
    size_t rows = array.count >> qubits;
    MUST(kj_state_allocate(program, rows, &inputs->states, &error));
    for (size_t i = 0; i < 2 * array.count; i++) {
        double part = npy_value(&array, i / 2, i % 2);
        if (amplitude_bytes == 2 * sizeof(float))
            ((float *)inputs->states)[i] = (float)part;
        else
            ((double *)inputs->states)[i] = part;
    }
    uint64_t row_bytes = (uint64_t)amplitude_bytes << qubits;
    kj_call_set_initial_state(call, inputs->states, rows * row_bytes, rows == 1 ? 0 : row_bytes);
    free(inputs->state_file.bytes);
}
