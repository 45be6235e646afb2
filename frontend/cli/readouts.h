/* The readouts that the flags ask for, and their results. */
#ifndef CLI_READOUTS_H
#define CLI_READOUTS_H

#include "frontend/cli/job.h"

enum { DEFAULT_SHOTS = 1024 };

extern const flag readout_flags[];

/* A readout of some of the qubits. */
typedef struct qubit_choice {
    uint32_t *qubits;
    uint32_t qubit_count;
    double *values;
    size_t length;
} qubit_choice;

/* A result is NULL if it was not asked for. Each has a leading entry for every row. */
typedef struct readout_set {
    uint64_t shots;
    kj_counts *counts;
    double *expectations;
    uint64_t *indices;
    size_t index_count;
    double *amplitudes;
    qubit_choice probabilities, density;
    bool wants_states, wants_unitary; /* a unitary is held as states */
    void *states;
} readout_set;

/* Checks the flags against a bound job. */
readout_set choose_readouts(const circuit_job *job);
uint32_t *choose_qubits(const circuit_job *job, const char *flag_name, uint32_t *qubit_count);
/* Whether there is any but the states. */
bool prints_readouts(const readout_set *readouts);
/* May be repeated. */
void take_readouts(const circuit_job *job, readout_set *readouts);
void release_readouts(readout_set *readouts);

#endif
