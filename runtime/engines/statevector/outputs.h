/* Running a leaf's ops for their outputs. Libraries that are compiled ahead of time carry this. */
#ifndef KJ_RUNTIME_ENGINES_STATEVECTOR_OUTPUTS_H
#define KJ_RUNTIME_ENGINES_STATEVECTOR_OUTPUTS_H

#include "runtime/recipe/run.h"

/* A list of ops with no measurement or classical op, as a backend has compiled it. */
typedef struct kj_routine kj_routine;

/* Runs every row. `held` and `summation` are as in kj_job. */
kj_status kj_routine_run(const kj_routine *routine, const kj_context *context, const kj_work *work, bool held,
                         kj_summation *summation, kj_error **error);

/* A routine, and how a run's numbers reach it and its outputs leave it. */
typedef struct kj_linkage {
    kj_routine *routine;
    kj_readout readout;
    uint32_t elements; /* the circuit's, which come before those of the cotangent and the tangent */
    uint32_t strings, sites, outputs;
    /* Its numbers are the run's from `first_number`, unless it has tags to say which each is. */
    uint32_t first_number, tag_count;
    double *tags;
} kj_linkage;

/* Runs the routine as it is. `states`, `outputs` and `held` are as in kj_work and kj_job. */
kj_status kj_run_linked(const kj_linkage *linkage, const kj_run *run, const kj_batch *batch, void *states,
                        bool held, double *outputs, kj_summation *summation, kj_error **error);

/* Fills the results of expectations or a derivative. `states` is NULL unless the routine keeps its states. */
kj_status kj_run_outputs(const kj_linkage *linkage, const kj_run *run, void *states, bool held,
                         kj_error **error);

#endif
