/* A library from `ketjit compile --emit shared`, loaded so that it can be timed. */
#ifndef CLI_COMPILED_LIBRARY_H
#define CLI_COMPILED_LIBRARY_H

#include "frontend/cli/process.h"

typedef struct compiled_library {
    uint64_t parameters, observables, qubits;
    int (*readout)(const double *inputs, double *results); /* the expectations or, without any, the state */
    double *inputs, *results;
} compiled_library;

/* Whether the file is machine code, and so no circuit. */
bool is_machine_code(const char *path);
/* The parameters get arbitrary values. */
compiled_library load_library(const char *path);
void run_library(const compiled_library *library);
void release_library(compiled_library *library);

#endif
