/* ketjit run */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "frontend/cli/detectors.h"
#include "frontend/cli/display.h"
#include "frontend/cli/formats/json.h"
#include "frontend/cli/formats/npy.h"
#include "frontend/cli/readouts.h"

enum { BAR_WIDTH = 40, BARS_ON_TERMINAL = 32, MAX_KET_QUBITS = 64, MATRIX_DECIMALS = 6 };

/* JSON */

static void json_counts(const readout_set *readouts, size_t row)
{
    for (uint64_t i = 0; i < kj_counts_size(readouts->counts, row); i++)
        json_integer(kj_counts_key(readouts->counts, row, i), kj_counts_value(readouts->counts, row, i));
}

static void json_amplitudes(const readout_set *readouts, size_t row)
{
    for (size_t i = 0; i < readouts->index_count; i++) {
        char index[24];
        snprintf(index, sizeof index, "%" PRIu64, readouts->indices[i]);
        json_array(index, readouts->amplitudes + 2 * (row * readouts->index_count + i), (size_t[]){2}, 1);
    }
}

/* An object for each row, in a list if there is a batch. */
static void json_objects(const circuit_job *job, const char *key, const readout_set *readouts,
                         void (*print_row)(const readout_set *, size_t))
{
    if (job->inputs.batched)
        json_open(key, '[');
    for (size_t row = 0; row < job->inputs.rows; row++) {
        json_open(job->inputs.batched ? NULL : key, '{');
        print_row(readouts, row);
        json_close('}');
    }
    if (job->inputs.batched)
        json_close(']');
}

static void json_values(const circuit_job *job, const char *key, const double *values, size_t count)
{
    size_t shape[] = {job->inputs.rows, count};
    json_array(key, values, shape + !job->inputs.batched, 1U + job->inputs.batched);
}

static void print_json(const circuit_job *job, const readout_set *readouts)
{
    open_job_json(job);
    if (readouts->counts || flag_value(job->given, "--seed"))
        json_integer("seed", job->seed);
    if (readouts->counts)
        json_objects(job, "counts", readouts, json_counts);
    if (readouts->amplitudes)
        json_objects(job, "amplitudes", readouts, json_amplitudes);
    if (readouts->probabilities.values)
        json_values(job, "probabilities", readouts->probabilities.values,
                    (size_t)1 << readouts->probabilities.qubit_count);
    if (readouts->density.values) {
        size_t side = (size_t)1 << readouts->density.qubit_count, shape[] = {job->inputs.rows, side, side, 2};
        json_array("density_matrix", readouts->density.values, shape + !job->inputs.batched,
                   3U + job->inputs.batched);
    }
    if (readouts->expectations)
        json_values(job, "expectations", readouts->expectations, job->observable_count);
    close_job_json(job);
}

/* For people */

static phrase spell_bits(uint64_t value, uint32_t width)
{
    phrase made = {""};
    for (uint32_t i = 0; i < width; i++)
        made.text[width - 1 - i] = (char)('0' + (value >> i & 1));
    return made;
}

/* Which bars of a chart to draw: on a terminal, only the tallest. */
typedef struct histogram {
    double tallest, shortest_drawn;
    size_t ties_drawn, left_out;
} histogram;

static histogram plan_chart(const double *heights, size_t count)
{
    double top[BARS_ON_TERMINAL] = {0};
    for (size_t i = 0; i < count; i++) {
        size_t place = LENGTH(top);
        for (; place > 0 && top[place - 1] < heights[i]; place--)
            if (place < LENGTH(top))
                top[place] = top[place - 1];
        if (place < LENGTH(top))
            top[place] = heights[i];
    }
    histogram plan = {.tallest = top[0], .shortest_drawn = -1};
    if (count > LENGTH(top) && terminal_columns()) {
        plan.shortest_drawn = top[LENGTH(top) - 1];
        plan.left_out = count - LENGTH(top);
        for (size_t i = 0; i < LENGTH(top); i++)
            plan.ties_drawn += top[i] == plan.shortest_drawn;
    }
    return plan;
}

static bool chart_draws(histogram *plan, double height)
{
    if (height != plan->shortest_drawn || !plan->ties_drawn)
        return height > plan->shortest_drawn;
    plan->ties_drawn--;
    return true;
}

static void finish_bar(const histogram *plan, double height)
{
    phrase bar = spell_bar(height / plan->tallest, BAR_WIDTH);
    printf("%s%s\n", *bar.text ? "  " : "", bar.text);
}

static void finish_chart(const histogram *plan)
{
    if (plan->left_out)
        printf("  ... and %zu more, none likelier. A pipe or --json gets them all.\n", plan->left_out);
    putchar('\n');
}

static void print_counts(const circuit_job *job, const readout_set *readouts, size_t row)
{
    size_t count = kj_counts_size(readouts->counts, row);
    double *heights = reallocate(NULL, count, sizeof *heights);
    for (size_t i = 0; i < count; i++)
        heights[i] = (double)kj_counts_value(readouts->counts, row, i);
    histogram plan = plan_chart(heights, count);
    int digits = snprintf(NULL, 0, "%.0f", plan.tallest);
    printf("Counts of %s (seed %" PRIu64 ")\n", spell_count(readouts->shots, "shot").text, job->seed);
    for (size_t i = 0; i < count; i++) {
        if (!chart_draws(&plan, heights[i]))
            continue;
        printf("  %s  %*" PRIu64 " %6.2f%%", kj_counts_key(readouts->counts, row, i), digits,
               kj_counts_value(readouts->counts, row, i), 100 * heights[i] / (double)readouts->shots);
        finish_bar(&plan, heights[i]);
    }
    finish_chart(&plan);
    free(heights);
}

static void print_qubits(const char *heading, const qubit_choice *readout)
{
    printf("%s of", heading);
    for (uint32_t i = readout->qubit_count; i--;)
        printf(" q%u", readout->qubits[i]);
    putchar('\n');
}

static void print_probabilities(const circuit_job *job, const qubit_choice *readout, size_t row)
{
    size_t count = (size_t)1 << readout->qubit_count;
    const double *heights = readout->values + row * count;
    histogram plan = plan_chart(heights, count);
    print_qubits("Probabilities", readout);
    for (size_t i = 0; i < count; i++) {
        if (!chart_draws(&plan, heights[i]))
            continue;
        printf("  %s  %s", spell_bits(i, readout->qubit_count).text,
               spell_decimal(heights[i], job_decimals(job)).text);
        finish_bar(&plan, heights[i]);
    }
    finish_chart(&plan);
}

static void print_complex(const double *value, int decimals)
{
    phrase imaginary = spell_decimal(value[1], decimals);
    bool negative = imaginary.text[0] == '-';
    printf("  %*s %c %si", decimals + 3, spell_decimal(value[0], decimals).text, negative ? '-' : '+',
           imaginary.text + negative);
}

static void print_density(const qubit_choice *readout, size_t row)
{
    size_t side = (size_t)1 << readout->qubit_count;
    print_qubits("Density matrix", readout);
    for (size_t i = 0; i < side; i++) {
        printf("  %s", spell_bits(i, readout->qubit_count).text);
        for (size_t j = 0; j < side; j++)
            print_complex(readout->values + 2 * ((row * side + i) * side + j), MATRIX_DECIMALS);
        putchar('\n');
    }
    putchar('\n');
}

static void print_amplitudes(const circuit_job *job, const readout_set *readouts, size_t row)
{
    uint32_t qubits = kj_circuit_qubits(job->circuit);
    int decimals = job_decimals(job), digits = 1;
    for (size_t i = 0; i < readouts->index_count; i++)
        digits = (int)fmax(digits, snprintf(NULL, 0, "%" PRIu64, readouts->indices[i]));
    puts("Amplitudes");
    for (size_t i = 0; i < readouts->index_count; i++) {
        printf("  %*" PRIu64, digits, readouts->indices[i]);
        if (qubits <= MAX_KET_QUBITS)
            printf("  |%s>", spell_bits(readouts->indices[i], qubits).text);
        print_complex(readouts->amplitudes + 2 * (row * readouts->index_count + i), decimals);
        putchar('\n');
    }
    putchar('\n');
}

/* A line for each row: its parameters, if they are few, and its expectation values. */
static void print_expectation_table(const circuit_job *job, const readout_set *readouts)
{
    const value_table *table = &job->inputs.table;
    size_t shown = table->columns <= NAMED_COLUMNS ? table->columns : 0;
    size_t columns = shown + job->observable_count;
    int decimals = job_decimals(job), *widths = allocate(columns, sizeof *widths);
    int digits = (int)fmax(3, snprintf(NULL, 0, "%zu", job->inputs.rows - 1));
    printf("%*s", digits, "row");
    for (size_t i = 0; i < columns; i++) {
        const char *label = i < shown ? job->inputs.column_names[i] : job->observable_labels[i - shown];
        widths[i] = 2 + (int)fmax(count_characters(label), i < shown ? 10 : decimals + 5);
        print_padded(label, widths[i]);
    }
    for (size_t row = 0; row < job->inputs.rows; row++) {
        printf("\n%*zu", digits, row);
        for (size_t i = 0; i < shown; i++)
            printf(" %*g", widths[i] - 1, table->values[row * table->columns + i]);
        for (size_t i = 0; i < job->observable_count; i++)
            printf(" %*s", widths[shown + i] - 1,
                   spell_decimal(readouts->expectations[row * job->observable_count + i], decimals).text);
    }
    printf("\n\n");
}

static const char *file_flag(const readout_set *readouts)
{
    return readouts->wants_unitary ? "--unitary" : "--state";
}

static void print_for_people(const circuit_job *job, const readout_set *readouts)
{
    if (job->inputs.batched && readouts->expectations)
        print_expectation_table(job, readouts);
    else if (readouts->expectations)
        print_expectations(job, readouts->expectations);
    bool by_row = readouts->amplitudes || readouts->probabilities.values || readouts->density.values ||
                  readouts->counts;
    for (size_t row = 0; by_row && row < job->inputs.rows; row++) {
        print_row_heading(job, row);
        if (readouts->amplitudes)
            print_amplitudes(job, readouts, row);
        if (readouts->probabilities.values)
            print_probabilities(job, &readouts->probabilities, row);
        if (readouts->density.values)
            print_density(&readouts->density, row);
        if (readouts->counts)
            print_counts(job, readouts, row);
    }
    if (readouts->states)
        printf("Wrote the %s to %s\n", file_flag(readouts) + strlen("--"),
               flag_value(job->given, file_flag(readouts)));
    print_job_summary(job);
}

static int run(const arguments *given)
{
    circuit_job job;
    load_job(&job, given, given->operands[0]);
    bind_job(&job, 0);
    readout_set readouts = choose_readouts(&job);
    if (write_detectors(&job, &readouts)) {
        release_job(&job);
        return 0;
    }
    output_file output = open_output(given, file_flag(&readouts));
    bool state_only = output.stream == stdout;
    if (state_only && prints_readouts(&readouts))
        fail(KJ_INVALID, "%s cannot share standard output with another readout", file_flag(&readouts));
    compile_job(&job);
    take_readouts(&job, &readouts);
    if (output.stream) {
        size_t side = (size_t)1 << kj_program_qubits(job.program), shape[] = {job.inputs.rows, side, side};
        npy_write_complex(output.stream, readouts.states, kj_program_amplitude_bytes(job.program),
                          shape + !job.inputs.batched, 1U + job.inputs.batched + readouts.wants_unitary);
        finish_output(&output);
    }
    if (given->json)
        print_json(&job, &readouts);
    else if (!state_only)
        print_for_people(&job, &readouts);
    release_readouts(&readouts);
    release_job(&job);
    return 0;
}

static const flag state_flags[] = {
    {"--state", "OUT.npy",
     "write the whole state as a NumPy array; with --seed, that of one shot of a dynamic circuit", FLAG_ONCE},
    {"--unitary", "OUT.npy", "write the circuit's matrix as a NumPy array", FLAG_ONCE},
    {0},
};

const command run_command = {
    .name = "run",
    .operands = "FILE",
    .summary = "run a circuit, and print counts or exact results",
    .details = "Runs a circuit. With no readout named, it samples 1024 shots; a circuit that\n"
               "measures nothing is measured on every qubit. Bit 0 is printed rightmost.\n"
               "The other readouts are exact, and ignore measurements at the circuit's end.\n",
    .examples = "  ketjit run qft.qasm --shots 10000 --seed 1\n"
                "  ketjit run bell.qasm --observable 'X0 X1' --probabilities all\n"
                "  ketjit run ansatz.qasm --params sweep.csv --observable @ising.txt --json\n",
    .flags = {readout_flags, state_flags, detector_flags, input_flags, option_flags, tuning_flags},
    .run = run,
};
