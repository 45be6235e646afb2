/* ketjit grad */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "frontend/cli/columns.h"
#include "frontend/cli/display.h"
#include "frontend/cli/formats/json.h"
#include "frontend/cli/job.h"

/* Each array has a leading entry for every row. The last two are NULL unless asked for. */
typedef struct derivatives {
    char **names;
    size_t columns;
    double *values, *jacobian, *hessian, *metric;
} derivatives;

static void choose_columns(const circuit_job *job, derivatives *d)
{
    const parameter_names *names = &job->inputs.names;

    if (!names->count)
        fail(KJ_INVALID, "the circuit has no parameter to differentiate. Declare one: input float[64] t;");
    column_list columns = read_columns(job->given, names);
    d->columns = columns.count;
    d->names = allocate(d->columns, sizeof *d->names);
    for (size_t i = 0; i < d->columns; i++)
        d->names[i] = element_name(names, columns.elements[i]);
    kj_call_set_wrt(job->call, columns.elements, (uint32_t)d->columns);
}

static void set_method(const circuit_job *job)
{
    static const char *const words[] = {"--method", "--stencil", "--step"};
    static const char *const counts[] = {"--shots", "--order", "--directions"};
    for (size_t i = 0; i < LENGTH(words); i++)
        if (flag_value(job->given, words[i]))
            MUST(kj_call_set_option(job->call, words[i] + 2, flag_value(job->given, words[i]), &error));
    for (size_t i = 0; i < LENGTH(counts); i++) {
        uint64_t count = flag_integer(job->given, counts[i], 1, UINT64_MAX, 0);
        MUST(kj_call_set_option(job->call, counts[i] + 2, formatted("%" PRIu64, count), &error));
    }
}

static double *allocate_result(const circuit_job *job, double each, size_t *length)
{
    double total = each * (double)job->inputs.rows;
    if (total > 0x1p30)
        fail(KJ_TOO_LARGE, "grad prints at most 2^30 numbers, but this is %.0f. Narrow it with --wrt.",
             total);
    *length = (size_t)total;
    return allocate(*length, sizeof(double));
}

static bool is_random(const arguments *given)
{
    const char *method = flag_value(given, "--method");
    return flag_value(given, "--shots") || (method && strcmp(method, "spsa") == 0);
}

static void print_json(const circuit_job *job, const derivatives *d)
{
    size_t batched = job->inputs.batched;
    size_t shape[] = {job->inputs.rows, job->observable_count, d->columns, d->columns};
    open_job_json(job);
    if (is_random(job->given) || flag_value(job->given, "--seed"))
        json_integer("seed", job->seed);
    json_open("parameters", '[');
    for (size_t i = 0; i < d->columns; i++)
        json_string(NULL, d->names[i]);
    json_close(']');
    json_array("expectations", d->values, shape + !batched, 1 + batched);
    json_array("jacobian", d->jacobian, shape + !batched, 2 + batched);
    if (d->hessian)
        json_array("hessian", d->hessian, shape + !batched, 3 + batched);
    shape[1] = d->columns;
    if (d->metric)
        json_array("metric", d->metric, shape + !batched, 2 + batched);
    close_job_json(job);
}

/* A line for each column. The entry of line i under heading j is values[i + j * columns]. */
static void print_table(const circuit_job *job, const derivatives *d, char *const *headings, size_t count,
                        const double *values)
{
    int decimals = job_decimals(job), name_width = 0, width = decimals + 4;
    for (size_t i = 0; i < d->columns; i++)
        name_width = (int)fmax(name_width, count_characters(d->names[i]));
    for (size_t i = 0; i < count * d->columns; i++)
        width = (int)fmax(width, count_characters(spell_decimal(values[i], decimals).text));
    for (size_t j = 0; j < count; j++)
        width = (int)fmax(width, count_characters(headings[j]));
    printf("  %*s", name_width, "");
    for (size_t j = 0; j < count; j++)
        print_padded(headings[j], width + 2);
    for (size_t i = 0; i < d->columns; i++) {
        printf("\n  ");
        print_padded(d->names[i], -name_width);
        for (size_t j = 0; j < count; j++)
            print_padded(spell_decimal(values[i + j * d->columns], decimals).text, width + 2);
    }
    printf("\n\n");
}

static void print_row(const circuit_job *job, const derivatives *d, size_t row)
{
    size_t count = job->observable_count, square = d->columns * d->columns;
    print_row_heading(job, row);
    print_expectations(job, d->values + row * count);
    if (is_random(job->given))
        printf("Estimated gradients (seed %" PRIu64 ")\n", job->seed);
    else
        puts("Gradients");
    print_table(job, d, job->observable_labels, count, d->jacobian + row * count * d->columns);
    for (size_t i = 0; d->hessian && i < count; i++) {
        printf("Hessian of %s\n", job->observable_labels[i]);
        print_table(job, d, d->names, d->columns, d->hessian + (row * count + i) * square);
    }
    if (d->metric) {
        puts("Fubini-Study metric");
        print_table(job, d, d->names, d->columns, d->metric + row * square);
    }
}

static int grad(const arguments *given)
{
    if (!flag_value(given, "--observable"))
        fail(KJ_INVALID, "'grad' needs something to differentiate, such as --observable Z0");
    circuit_job job;
    derivatives d = {0};
    load_job(&job, given, given->operands[0]);
    bind_job(&job, 0);
    choose_columns(&job, &d);
    set_method(&job);
    compile_job(&job);

    double values = job.observable_count, columns = (double)d.columns;
    size_t value_length, length;
    d.values = allocate_result(&job, values, &value_length);
    d.jacobian = allocate_result(&job, values * columns, &length);
    MUST(kj_program_jacobian(job.program, job.call, d.values, value_length, d.jacobian, length, &error));
    if (flag_value(given, "--hessian")) {
        d.hessian = allocate_result(&job, values * columns * columns, &length);
        MUST(kj_program_hessian(job.program, job.call, d.hessian, length, &error));
    }
    if (flag_value(given, "--metric")) {
        d.metric = allocate_result(&job, columns * columns, &length);
        MUST(kj_program_metric(job.program, job.call, d.metric, length, &error));
    }
    clear_status();

    for (size_t row = 0; !given->json && row < job.inputs.rows; row++)
        print_row(&job, &d, row);
    if (given->json)
        print_json(&job, &d);
    else
        print_job_summary(&job);
    release_job(&job);
    return 0;
}

static const flag grad_flags[] = {
    OBSERVABLE_FLAG,
    WRT_FLAG,
    {"--hessian", NULL, "add the exact second derivatives", FLAG_REPEATS},
    {"--metric", NULL, "add the Fubini-Study metric", FLAG_REPEATS},
    {0},
};

static const flag method_flags[] = {
    METHOD_FLAG,
    {"--shots", "N", "estimate each Pauli string from N measurements; not with adjoint", FLAG_ONCE},
    SEED_FLAG,
    {"--stencil", "KIND", "the differences: central (the default), forward or backward", FLAG_ONCE},
    {"--order", "N", "the power of the step in their error; the lowest by default", FLAG_ONCE},
    {"--step", "H", "their step; by default it suits the order and the precision or shots", FLAG_ONCE},
    {"--directions", "N", "the random directions that spsa averages; 1 by default", FLAG_ONCE},
    {0},
};

const command grad_command = {
    .name = "grad",
    .operands = "FILE",
    .summary = "print expectation values and their derivatives",
    .details = "Differentiates expectation values by the circuit's parameters, which a file\n"
               "declares as in 'input float[64] t;'. Measurements at the end are ignored.\n",
    .examples = "  ketjit grad ansatz.qasm --params sweep.csv --observable @ising.txt\n"
                "  ketjit grad rx.qasm --param t=0.3 --observable Z0 --hessian --json\n"
                "  ketjit grad rx.qasm --param t=0.3 --observable Z0 \\\n"
                "      --method parameter-shift --shots 1000\n",
    .flags = {grad_flags, method_flags, input_flags, option_flags, tuning_flags},
    .run = grad,
};
