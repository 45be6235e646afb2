/* ketjit bench: the command, and its table. */
#include "frontend/cli/bench/bench.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "frontend/cli/ranks.h"
#include "frontend/cli/readouts.h"

enum { MOST_REPEATS = 1000000, NAME_CHARACTERS = 200 };

const char *const bench_headings[BENCH_COLUMNS] = {
    "qubits",
    "ops",
    "parse",
    "optimise",
    "plan",
    "compile",
    "first run",
    "warm run",
    "spread",
    "passes",
    "kernels",
    "state",
    "peak",
    "FMA",
    "bandwidth",
    "depth",
    "shots",
    "engine",
    "against the baseline",
};

const char bench_legend[] =
    "A warm run is the median; its spread is the interquartile range over the median.\n"
    "Peak is the process's resident memory. FMA and bandwidth are shares of the\n"
    "ceilings; a state that fits in the processor's cache can exceed the second.\n";

phrase spell_share(double share)
{
    phrase made = {"-"};
    if (isfinite(share))
        snprintf(made.text, sizeof made.text, "%.*f%%", share < 0.0995, 100 * share);
    return made;
}

void spell_measurement(const measurement *file, phrase cells[BENCH_COLUMNS])
{
    const phrase unknown = {"-"};
    *cells++ = spell_decimal((double)file->qubits, 0);
    *cells++ = file->is_library ? unknown : spell_decimal((double)file->operations, 0);
    for (int phase = 0; phase < PHASES; phase++)
        *cells++ = spell_seconds(file->phases[phase]);
    *cells++ = spell_seconds(file->warm[MEDIAN]);
    *cells++ = spell_share(spread_of(file));
    *cells++ = file->is_library ? unknown : spell_decimal(file->passes, 0);
    *cells++ = file->is_library ? unknown : spell_decimal(file->kernels, 0);
    *cells++ = file->is_library ? unknown : spell_bytes(file->state_bytes);
    *cells++ = spell_bytes(file->peak_bytes);
    *cells++ = spell_share(file->fma_share);
    *cells++ = spell_share(file->bandwidth_share);
    *cells++ = file->is_library ? unknown : spell_decimal((double)file->depth, 0);
    *cells++ = file->shots ? spell_decimal((double)file->shots, 0) : unknown;
    snprintf(cells->text, sizeof cells->text, "%s", *file->engine ? file->engine : "-");
    *++cells = unknown;
    if (file->baseline.verdict)
        snprintf(cells->text, sizeof cells->text, "%.2fx ± %.16s, %s", file->baseline.speedup,
                 spell_share(file->baseline.noise).text, file->baseline.verdict);
}

char *describe_gates(const measurement *file)
{
    char *text = formatted("%s", "");
    for (const gate_count *gate = file->gates; gate->count; gate++)
        text = formatted("%s%s%" PRIu64 " %s", text, *text ? ", " : "", gate->count, gate->name);
    return text;
}

char *describe_machine(const bench_results *results)
{
    const machine_ceilings *machine = &results->machine;
    return formatted("%s, %s, %u-bit vectors, backend %s.\nMeasured ceilings: %.1f G multiply-adds/s in %s "
                     "precision, %.1f GB/s "
                     "over %s.",
                     machine->processor, spell_count(machine->threads, "thread").text, machine->vector_bits,
                     results->backend, machine->fma_per_second / 1e9, machine->single ? "single" : "double",
                     machine->bytes_per_second / 1e9, spell_bytes(machine->buffer_bytes).text);
}

static void print_table(const bench_results *results)
{
    int name_width = (int)strlen("file"), widths[BENCH_COLUMNS] = {0};
    phrase cells[BENCH_COLUMNS];
    for (const measurement *file = results->files; file < results->files + results->file_count; file++) {
        name_width = (int)fmax(name_width, count_characters(file->path));
        spell_measurement(file, cells);
        for (int i = 0; i < count_columns(results) && file->status == KJ_OK; i++)
            widths[i] = (int)fmax(widths[i], count_characters(cells[i].text));
    }
    print_padded("file", -name_width);
    for (int i = 0; i < count_columns(results); i++) {
        widths[i] = 2 + (int)fmax(widths[i], count_characters(bench_headings[i]));
        print_padded(bench_headings[i], widths[i]);
    }
    for (const measurement *file = results->files; file < results->files + results->file_count; file++) {
        putchar('\n');
        print_padded(one_line(file->path, NAME_CHARACTERS), -name_width);
        spell_measurement(file, cells);
        for (int i = 0; i < count_columns(results) && file->status == KJ_OK; i++)
            print_padded(cells[i].text, widths[i]);
        if (file->status != KJ_OK)
            printf("  failed");
    }
    printf("\n\n%s\n%s", describe_machine(results), bench_legend);
}

/* Each file is timed in a child, whose refusal would not stop this process from writing over an include. */
static void protect_all_includes(const arguments *given)
{
    const char *page = flag_value(given, "--report"), *csv = flag_value(given, "--csv");
    struct stat details;
    if (!(page && stat(page, &details) == 0) && !(csv && stat(csv, &details) == 0))
        return;
    for (size_t i = 0; i < given->operand_count; i++) {
        const char *path = given->operands[i];
        kj_circuit *circuit;
        /* A pipe can be read only once. */
        if (stat(path, &details) != 0 || !S_ISREG(details.st_mode) ||
            kj_circuit_load(path, &circuit, NULL) != KJ_OK)
            continue;
        protect_includes(given, circuit);
        kj_circuit_free(circuit);
    }
}

static double read_timeout(const arguments *given)
{
    const char *text = flag_value(given, "--timeout");
    char *end = NULL;
    double seconds = text ? strtod(text, &end) : INFINITY;
    if (text && (*end || !(seconds >= 1e-3 && seconds <= 1e9)))
        fail(KJ_INVALID, "--timeout needs a number of seconds from 0.001 to 1e9, not '%s'", text);
    return seconds;
}

/* Returns the status of the first failure. */
static int measure_all(const arguments *given, const json_value *baseline, bench_results *results)
{
    int status = KJ_OK;
    double timeout = read_timeout(given);
    for (size_t i = 0; i < results->file_count; i++) {
        const char *name = one_line(given->operands[i], NAME_CHARACTERS);
        measurement *file = &results->files[i];
        show_status("timing file %zu of %zu", i + 1, results->file_count);
        *file = measure_file(given, given->operands[i], timeout);
        compare_with_baseline(baseline, file);
        clear_status();
        if (results->file_count > 1)
            fprintf(stderr, "[%zu/%zu] %s: %s\n", i + 1, results->file_count, name,
                    file->status == KJ_OK ? spell_seconds(file->warm[MEDIAN]).text : "failed");
        if (file->status == KJ_OK)
            continue;
        status = status == KJ_OK ? file->status : status;
        if (strncmp(file->error, file->path, strlen(file->path)) != 0)
            fprintf(stderr, "%s: ", name);
        fprintf(stderr, "%s\n", file->error);
    }
    return status;
}

static int bench(const arguments *typed)
{
    if (has_ranks())
        fail(KJ_INVALID,
             "bench times each file in a process of its own, which MPI does not allow; use 'run --json'");
    const arguments expanded = expand_folders(typed), *given = &expanded;
    /* A mistake in these is not any one file's failure. */
    kj_options_free(read_options(given));
    flag_integer(given, "--repeat", 1, MOST_REPEATS, 0);
    flag_integer(given, "--shots", 1, UINT64_MAX, 0);
    flag_integer(given, "--seed", 0, UINT64_MAX, 0);
    const json_value *baseline =
        flag_value(given, "--baseline") ? read_baseline(flag_value(given, "--baseline")) : NULL;
    protect_all_includes(given);
    output_file page = open_output(given, "--report"), csv = open_output(given, "--csv");
    if (is_same_output(&page, &csv))
        fail(KJ_INVALID, "--report and --csv name the same file");

    bench_results results = {flag_value(given, "--backend") ? flag_value(given, "--backend") : "cpu",
                             baseline, .files = allocate(given->operand_count, sizeof *results.files),
                             .file_count = given->operand_count};
    int status = measure_all(given, baseline, &results);

    const char *precision = flag_value(given, "--precision");
    show_status("measuring the machine's ceilings");
    results.machine =
        measure_ceilings(flag_value(given, "--threads"), precision && strcmp(precision, "single") == 0);
    clear_status();
    for (measurement *file = results.files; file < results.files + results.file_count; file++) {
        double most_arithmetic = file->warm[MEDIAN] * results.machine.fma_per_second;
        double most_traffic = file->warm[MEDIAN] * results.machine.bytes_per_second;
        file->fma_share = file->arithmetic > 0 ? file->arithmetic / most_arithmetic : NAN;
        file->bandwidth_share = file->traffic_bytes > 0 ? file->traffic_bytes / most_traffic : NAN;
    }

    if (page.stream) {
        write_bench_page(page.stream, &results);
        finish_output(&page);
    }
    if (csv.stream) {
        write_bench_csv(csv.stream, &results);
        finish_output(&csv);
    }
    if (given->json)
        print_bench_json(&results);
    else if (page.stream != stdout && csv.stream != stdout)
        print_table(&results);
    return status;
}

static const flag bench_flags[] = {
    {"--report", "OUT.html", "also write a self-contained page, with charts", FLAG_ONCE},
    {"--csv", "OUT.csv", "also write a row for each file", FLAG_ONCE},
    {"--baseline", "OLD.json", "compare with what --json printed before", FLAG_ONCE},
    {"--timeout", "SECONDS", "give up on a file after this long, and go on to the next", FLAG_ONCE},
    {"--repeat", "N", "the warm runs; by default, 3 to 1000, to fill half a second", FLAG_ONCE},
    {"--cache", NULL, "use the disk cache of kernels, as other commands do", FLAG_ONCE},
    {0},
};

const command bench_command = {
    .name = "bench",
    .operands = "PATH...",
    .summary = "time each step, from parsing to a warm run",
    .details = "Times each file in a fresh process, and compares it with the machine's measured\n"
               "ceilings. A run is what 'ketjit run' does with the same flags, except that\n"
               "--specialize defaults to now, the disk cache is off, and parameters that have\n"
               "no value get arbitrary ones. A file that fails does not stop the others.\n"
               "A folder stands for the circuits in it, at any depth.\n"
               "A file may also be a library from 'ketjit compile --emit shared'.\n",
    .examples = "  ketjit bench circuits --timeout 60 --report bench.html\n"
                "  ketjit bench ansatz.qasm --observable @ising.txt --precision single --json\n",
    .flags = {bench_flags, readout_flags, input_flags, option_flags, tuning_flags},
    .run = bench,
};
