/* ketjit bench: the command, its table and its JSON. */
#include "frontend/cli/bench/bench.h"

#include <math.h>
#include <string.h>
#include <sys/stat.h>

#include "frontend/cli/formats/json.h"
#include "frontend/cli/ranks.h"
#include "frontend/cli/readouts.h"

enum { MOST_REPEATS = 1000000, NAME_CHARACTERS = 200 };

const char *const bench_headings[BENCH_COLUMNS] = {
    "qubits", "ops",    "parse",   "optimise", "plan", "compile", "first run", "warm run",
    "spread", "passes", "kernels", "state",    "peak", "FMA",     "bandwidth",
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
    *cells++ = spell_share((file->warm[UPPER_QUARTILE] - file->warm[LOWER_QUARTILE]) / file->warm[MEDIAN]);
    *cells++ = file->is_library ? unknown : spell_decimal(file->passes, 0);
    *cells++ = file->is_library ? unknown : spell_decimal(file->kernels, 0);
    *cells++ = file->is_library ? unknown : spell_bytes(file->state_bytes);
    *cells++ = spell_bytes(file->peak_bytes);
    *cells++ = spell_share(file->fma_share);
    *cells = spell_share(file->bandwidth_share);
}

char *describe_machine(const machine_ceilings *machine)
{
    return formatted(
        "%s, %s, %u-bit vectors.\nMeasured ceilings: %.1f G multiply-adds/s in %s precision, %.1f GB/s "
        "over %s.",
        machine->processor, spell_count(machine->threads, "thread").text, machine->vector_bits,
        machine->fma_per_second / 1e9, machine->single ? "single" : "double", machine->bytes_per_second / 1e9,
        spell_bytes(machine->buffer_bytes).text);
}

static void print_table(const bench_results *results)
{
    int name_width = (int)strlen("file"), widths[BENCH_COLUMNS] = {0};
    phrase cells[BENCH_COLUMNS];
    for (const measurement *file = results->files; file < results->files + results->file_count; file++) {
        name_width = (int)fmax(name_width, count_characters(file->path));
        spell_measurement(file, cells);
        for (int i = 0; i < BENCH_COLUMNS && file->status == KJ_OK; i++)
            widths[i] = (int)fmax(widths[i], count_characters(cells[i].text));
    }
    print_padded("file", -name_width);
    for (int i = 0; i < BENCH_COLUMNS; i++) {
        widths[i] = 2 + (int)fmax(widths[i], count_characters(bench_headings[i]));
        print_padded(bench_headings[i], widths[i]);
    }
    for (const measurement *file = results->files; file < results->files + results->file_count; file++) {
        putchar('\n');
        print_padded(one_line(file->path, NAME_CHARACTERS), -name_width);
        spell_measurement(file, cells);
        for (int i = 0; i < BENCH_COLUMNS && file->status == KJ_OK; i++)
            print_padded(cells[i].text, widths[i]);
        if (file->status != KJ_OK)
            printf("  failed");
    }
    printf("\n\n%s\n%s", describe_machine(&results->machine), bench_legend);
}

static void json_measurement(const measurement *file)
{
    static const char *const phase_keys[PHASES] = {"parse_seconds", "optimize_seconds", "plan_seconds",
                                                   "compile_seconds", "first_run_seconds"};
    static const char *const warm_keys[] = {"min", "lower_quartile", "median", "upper_quartile", "max"};
    json_integer("qubits", file->qubits);
    json_integer("rows", file->rows);
    for (int phase = 0; phase < PHASES; phase++)
        json_number(phase_keys[phase], file->phases[phase]);
    json_integer("warm_runs", file->warm_runs);
    json_open("warm_seconds", '{');
    for (int quarter = 0; quarter < QUANTILES; quarter++)
        json_number(warm_keys[quarter], file->warm[quarter]);
    json_close('}');
    json_number("peak_bytes", file->peak_bytes);
    if (file->is_library)
        return;
    json_integer("operations", file->operations);
    json_string("hash", file->hash);
    json_number("threads", file->threads);
    json_number("passes", file->passes);
    json_number("kernels", file->kernels);
    json_number("kernels_compiled", file->kernels_compiled);
    json_number("kernels_loaded", file->kernels_loaded);
    json_number("state_bytes", file->state_bytes);
    json_number("fma_share", file->fma_share);
    json_number("bandwidth_share", file->bandwidth_share);
}

static void print_json(const bench_results *results)
{
    const machine_ceilings *machine = &results->machine;
    json_open(NULL, '{');
    json_open("files", '[');
    for (const measurement *file = results->files; file < results->files + results->file_count; file++) {
        json_open(NULL, '{');
        json_string("file", file->path);
        if (file->status == KJ_OK)
            json_measurement(file);
        else
            json_string("error", file->error);
        json_close('}');
    }
    json_close(']');
    json_string("version", kj_version());
    json_string("precision", machine->single ? "single" : "double");
    json_open("machine", '{');
    json_string("processor", machine->processor);
    json_integer("threads", machine->threads);
    json_integer("vector_bits", machine->vector_bits);
    json_number("fma_per_second", machine->fma_per_second);
    json_number("bytes_per_second", machine->bytes_per_second);
    json_number("buffer_bytes", machine->buffer_bytes);
    json_close('}');
    json_close('}');
}

/* Each file is timed in a child, whose refusal would not stop this process from writing the page. */
static void protect_all_includes(const arguments *given)
{
    const char *page = flag_value(given, "--report");
    struct stat details;
    if (!page || stat(page, &details) != 0)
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

static int bench(const arguments *given)
{
    if (has_ranks())
        fail(KJ_INVALID,
             "bench times each file in a process of its own, which MPI does not allow; use 'run --json'");
    /* A mistake in these is not any one file's failure. */
    kj_options_free(read_options(given));
    flag_integer(given, "--repeat", 1, MOST_REPEATS, 0);
    flag_integer(given, "--shots", 1, UINT64_MAX, 0);
    flag_integer(given, "--seed", 0, UINT64_MAX, 0);
    protect_all_includes(given);
    output_file page = open_output(given, "--report");

    bench_results results = {.file_count = given->operand_count};
    results.files = allocate(results.file_count, sizeof *results.files);
    int status = KJ_OK;
    for (size_t i = 0; i < results.file_count; i++) {
        show_status("timing file %zu of %zu", i + 1, results.file_count);
        const measurement *file = &results.files[i];
        results.files[i] = measure_file(given, given->operands[i]);
        clear_status();
        if (file->status == KJ_OK)
            continue;
        status = status == KJ_OK ? file->status : status;
        if (strncmp(file->error, file->path, strlen(file->path)) != 0)
            fprintf(stderr, "%s: ", file->path);
        fprintf(stderr, "%s\n", file->error);
    }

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
    if (given->json)
        print_json(&results);
    else if (page.stream != stdout)
        print_table(&results);
    return status;
}

static const flag bench_flags[] = {
    {"--report", "OUT.html", "also write a self-contained page, with charts", FLAG_ONCE},
    {"--repeat", "N", "the warm runs; by default, 3 to 1000, to fill half a second", FLAG_ONCE},
    {"--cache", NULL, "use the disk cache of kernels, as other commands do", FLAG_ONCE},
    {0},
};

const command bench_command = {
    .name = "bench",
    .operands = "FILE...",
    .summary = "time each step, from parsing to a warm run",
    .details = "Times each file in a fresh process, and compares it with the machine's measured\n"
               "ceilings. A run is what 'ketjit run' does with the same flags, except that\n"
               "--specialize defaults to now, the disk cache is off, and parameters that have\n"
               "no value get arbitrary ones. A file that fails does not stop the others.\n"
               "A file may also be a library from 'ketjit compile --emit shared'.\n",
    .examples = "  ketjit bench circuits/*.qasm --report bench.html\n"
                "  ketjit bench ansatz.qasm --observable @ising.txt --precision single --json\n",
    .flags = {bench_flags, readout_flags, input_flags, option_flags, tuning_flags},
    .run = bench,
};
