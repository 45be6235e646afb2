/* ketjit bench: what is measured for each file, and the forms in which it is shown. */
#ifndef CLI_BENCH_H
#define CLI_BENCH_H

#include <stdio.h>

#include "frontend/cli/arguments.h"
#include "frontend/cli/display.h"
#include "frontend/cli/formats/json_reader.h"

/* The most that this machine does, measured as the command runs. */
typedef struct machine_ceilings {
    char processor[128];
    unsigned threads, vector_bits;
    bool single;
    double fma_per_second;   /* scalar multiply-adds, at the precision and at the widest vectors */
    double bytes_per_second; /* read plus written, over a buffer changed in place; 0 if there was no room for
                                one */
    double buffer_bytes;
} machine_ceilings;

/* Takes about half a second. `asked_threads` is the value of the option `threads`, or NULL. */
machine_ceilings measure_ceilings(const char *asked_threads, bool single);

/* A library from `ketjit compile --emit shared`, loaded so that it can be timed. */
typedef struct compiled_library {
    uint64_t parameters, observables, qubits;
    uint64_t shots; /* if not 0, a run samples */
    int (*sample)(const double *inputs, uint64_t shots, uint64_t seed, uint8_t *samples);
    int (*readout)(const double *inputs, double *results); /* the expectations or, without any, the state */
    uint8_t *samples;
    double *inputs, *results;
} compiled_library;

/* Whether the file is machine code, and so no circuit. */
bool is_machine_code(const char *path);
/* The parameters get arbitrary values. It samples as `ketjit run` would: if `shots` is not 0, or if it has no
 * observable. */
compiled_library load_library(const char *path, uint64_t shots);
void run_library(const compiled_library *library);

/* They follow each other, and add up to the time to the first result. */
enum { PHASE_PARSE, PHASE_OPTIMIZE, PHASE_PLAN, PHASE_COMPILE, PHASE_FIRST_RUN, PHASES };
/* Quantiles of the warm runs' times, a quarter apart. */
enum { FASTEST, LOWER_QUARTILE, MEDIAN, UPPER_QUARTILE, SLOWEST, QUANTILES };

enum { LEAST_RUNS = 3, MOST_GATE_NAMES = 96 };

typedef struct gate_count {
    char name[24];
    uint64_t count; /* 0 ends a list */
} gate_count;

typedef struct comparison {
    double median, speedup;
    double noise;        /* the spreads of the two, added in quadrature */
    const char *verdict; /* NULL if there is nothing to compare with */
} comparison;

typedef struct measurement {
    const char *path;
    kj_status status; /* after a failure, only `path` and `error` mean anything */
    char error[2048];

    bool is_library; /* compiled ahead of time: only its qubits, its times and its peak are known */
    char hash[64], engine[64];
    uint64_t qubits, operations, depth, rows, shots, warm_runs;
    gate_count gates[MOST_GATE_NAMES + 1];
    comparison baseline;
    double phases[PHASES];
    double warm[QUANTILES];
    double threads, passes, kernels, kernels_compiled, kernels_loaded;
    double state_bytes, peak_bytes;
    double arithmetic, traffic_bytes;  /* of a warm run, as the backend counts them; 0 if it does not */
    double fma_share, bandwidth_share; /* NaN if unknown */
} measurement;

/* The interquartile range over the median. */
static inline double spread_of(const measurement *file)
{
    return (file->warm[UPPER_QUARTILE] - file->warm[LOWER_QUARTILE]) / file->warm[MEDIAN];
}

typedef struct bench_results {
    const char *backend;
    bool has_baseline;
    machine_ceilings machine;
    measurement *files;
    size_t file_count;
} bench_results;

/* Measures in a new process, so that each file starts cold and no failure ends the others. */
measurement measure_file(const arguments *given, const char *path, double timeout);
/* A copy in which each folder has become its circuits, at any depth, in order. */
arguments expand_folders(const arguments *given);
/* The entries for the files. */
const json_value *read_baseline(const char *path);
/* `files` may be NULL. */
void compare_with_baseline(const json_value *files, measurement *file);

/* The table that both the terminal and the page show, after each file's name. Its last column needs a
 * baseline. */
enum { BENCH_COLUMNS = 19 };
static inline int count_columns(const bench_results *results)
{
    return BENCH_COLUMNS - !results->has_baseline;
}
extern const char *const bench_headings[BENCH_COLUMNS];
extern const char bench_legend[];
void spell_measurement(const measurement *file, phrase cells[BENCH_COLUMNS]);
phrase spell_share(double share);
char *describe_machine(const bench_results *results);
/* As in "12 cx, 3 h". */
char *describe_gates(const measurement *file);

void print_bench_json(const bench_results *results);
void write_bench_csv(FILE *csv, const bench_results *results);
void write_bench_page(FILE *page, const bench_results *results);

#endif
