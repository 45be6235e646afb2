/* ketjit bench: what is measured for each file, and the forms in which it is shown. */
#ifndef CLI_BENCH_H
#define CLI_BENCH_H

#include <stdio.h>

#include "frontend/cli/arguments.h"
#include "frontend/cli/bench/ceilings.h"
#include "frontend/cli/display.h"

/* They follow each other, and add up to the time to the first result. */
enum { PHASE_PARSE, PHASE_OPTIMIZE, PHASE_PLAN, PHASE_COMPILE, PHASE_FIRST_RUN, PHASES };

typedef struct measurement {
    const char *path;
    kj_status status; /* after a failure, only `path` and `error` mean anything */
    char error[2048];

    bool is_library; /* compiled ahead of time: only its qubits, its times and its peak are known */
    char hash[64];
    uint64_t qubits, operations, rows;
    double phases[PHASES];
    struct {
        uint64_t runs;
        double least, lower_quartile, median, upper_quartile, most;
    } warm;
    double threads, passes, kernels, kernels_compiled, kernels_loaded;
    double state_bytes, peak_bytes;
    double arithmetic, traffic_bytes;  /* of a warm run, as the backend counts them; 0 if it does not */
    double fma_share, bandwidth_share; /* NaN if unknown */
} measurement;

typedef struct bench_results {
    machine_ceilings machine;
    measurement *files;
    size_t file_count;
} bench_results;

/* Measures in a new process, so that each file starts cold and no failure ends the others. */
measurement measure_file(const arguments *given, const char *path);

/* The table that both the terminal and the page show, after each file's name. */
enum { BENCH_COLUMNS = 15 };
extern const char *const bench_headings[BENCH_COLUMNS];
extern const char bench_legend[];
void spell_measurement(const measurement *file, phrase cells[BENCH_COLUMNS]);
phrase spell_share(double share);
/* To free. */
char *describe_machine(const machine_ceilings *machine);

void write_bench_page(FILE *page, const bench_results *results);

#endif
