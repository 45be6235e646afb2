/* The results of ketjit bench for programs: JSON and CSV. */
#include <math.h>
#include <string.h>

#include "frontend/cli/bench/bench.h"
#include "frontend/cli/formats/json.h"

static const char *const PHASE_KEYS[PHASES] = {"parse_seconds", "optimize_seconds", "plan_seconds",
                                               "compile_seconds", "first_run_seconds"};
static const char *const WARM_KEYS[QUANTILES] = {"min", "lower_quartile", "median", "upper_quartile", "max"};

/* The figures that only a circuit has. */
enum { FIGURES = 10 };
static const char *const FIGURE_KEYS[FIGURES] = {
    "operations",       "depth",          "threads",     "passes",    "kernels",
    "kernels_compiled", "kernels_loaded", "state_bytes", "fma_share", "bandwidth_share"};

static double figure(const measurement *file, size_t index)
{
    const double figures[FIGURES] = {(double)file->operations,
                                     (double)file->depth,
                                     file->threads,
                                     file->passes,
                                     file->kernels,
                                     file->kernels_compiled,
                                     file->kernels_loaded,
                                     file->state_bytes,
                                     file->fma_share,
                                     file->bandwidth_share};
    return file->is_library ? NAN : figures[index];
}

static void json_measurement(const bench_results *results, const measurement *file)
{
    json_integer("qubits", file->qubits);
    json_integer("rows", file->rows);
    json_integer("shots", file->shots);
    for (int phase = 0; phase < PHASES; phase++)
        json_number(PHASE_KEYS[phase], file->phases[phase]);
    json_integer("warm_runs", file->warm_runs);
    json_open("warm_seconds", '{');
    for (int quarter = 0; quarter < QUANTILES; quarter++)
        json_number(WARM_KEYS[quarter], file->warm[quarter]);
    json_close('}');
    json_number("peak_bytes", file->peak_bytes);
    if (file->baseline.verdict) {
        json_open("baseline", '{');
        json_number("median", file->baseline.median);
        json_number("speedup", file->baseline.speedup);
        json_number("noise", file->baseline.noise);
        json_string("verdict", file->baseline.verdict);
        json_close('}');
    }
    if (file->is_library)
        return;
    json_string("hash", file->hash);
    json_string("engine", file->engine);
    json_string("backend", results->backend);
    for (size_t i = 0; i < FIGURES; i++)
        json_number(FIGURE_KEYS[i], figure(file, i));
    json_open("gates", '{');
    for (const gate_count *gate = file->gates; gate->count; gate++)
        json_integer(gate->name, gate->count);
    json_close('}');
}

void print_bench_json(const bench_results *results)
{
    const machine_ceilings *machine = &results->machine;
    json_open(NULL, '{');
    json_open("files", '[');
    for (const measurement *file = results->files; file < results->files + results->file_count; file++) {
        json_open(NULL, '{');
        json_string("file", file->path);
        if (file->status == KJ_OK)
            json_measurement(results, file);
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

/* A spreadsheet would run text that begins as a formula does, so that gets an apostrophe. */
static void write_text(FILE *csv, const char *text)
{
    const char *line = one_line(text, SIZE_MAX), *first = line + strspn(line, " ");
    fputs(*first && strchr("=+-@", *first) ? "\"'" : "\"", csv);
    for (; *line; line++)
        fprintf(csv, *line == '"' ? "\"%c" : "%c", *line);
    fputs("\",", csv);
}

static void write_number(FILE *csv, const measurement *file, double value)
{
    if (file->status == KJ_OK && isfinite(value))
        fprintf(csv, value == floor(value) ? "%.0f" : "%.6g", value);
    fputc(',', csv);
}

static void write_row(FILE *csv, const bench_results *results, const measurement *file)
{
    const comparison *baseline = &file->baseline;
    write_text(csv, file->path);
    write_text(csv, file->error);
    write_text(csv, file->engine);
    write_text(csv, results->backend);
    write_text(csv, describe_gates(file));
    const uint64_t sizes[] = {file->qubits, file->rows, file->shots, file->warm_runs};
    for (size_t i = 0; i < LENGTH(sizes); i++)
        write_number(csv, file, (double)sizes[i]);
    for (int phase = 0; phase < PHASES; phase++)
        write_number(csv, file, file->phases[phase]);
    for (int quarter = 0; quarter < QUANTILES; quarter++)
        write_number(csv, file, file->warm[quarter]);
    for (size_t i = 0; i < FIGURES; i++)
        write_number(csv, file, figure(file, i));
    write_number(csv, file, file->peak_bytes);
    write_number(csv, file, baseline->verdict ? baseline->speedup : NAN);
    write_number(csv, file, baseline->verdict ? baseline->noise : NAN);
    fprintf(csv, "%s\n", baseline->verdict ? baseline->verdict : "");
}

void write_bench_csv(FILE *csv, const bench_results *results)
{
    fputs("file,error,engine,backend,gates,qubits,rows,shots,warm_runs,", csv);
    for (int phase = 0; phase < PHASES; phase++)
        fprintf(csv, "%s,", PHASE_KEYS[phase]);
    for (int quarter = 0; quarter < QUANTILES; quarter++)
        fprintf(csv, "warm_%s_seconds,", WARM_KEYS[quarter]);
    for (size_t i = 0; i < FIGURES; i++)
        fprintf(csv, "%s,", FIGURE_KEYS[i]);
    fputs("peak_bytes,speedup,noise,verdict\n", csv);
    for (size_t i = 0; i < results->file_count; i++)
        write_row(csv, results, &results->files[i]);
}
