/* Runs a linear circuit (passes/noise/linear.h) on the backend: its outputs, and their derivatives. */
#ifndef KJ_RUNTIME_ENGINES_LINEAR_LINEAR_H
#define KJ_RUNTIME_ENGINES_LINEAR_LINEAR_H

#include "passes/noise/linear.h"
#include "runtime/engines/lend.h"
#include "runtime/engines/statevector/engine.h"

typedef struct kj_linear_code {
    kj_linear linear;
    bool given; /* the vector starts as the caller has left it, and not as the first unit vector */
    kj_lru segments;
} kj_linear_code;

/* Once `linear` is written. */
void kj_linear_code_open(kj_linear_code *code, bool given);
/* Accepts a zeroed one. */
void kj_linear_code_close(kj_linear_code *code);
kj_status kj_linear_emit(const kj_context *context, const kj_linear_code *code, const kj_emission *emission,
                         kj_text *text, kj_error **error);
/* Adds to the cost. */
kj_status kj_linear_cost(const kj_context *context, const kj_linear_code *code, kj_cost *cost,
                         kj_error **error);
/* About the work of a query, and the memory. */
kj_estimate kj_linear_estimate(const kj_linear *linear);
kj_status kj_linear_check(const kj_context *context, uint32_t width, const kj_query *query, kj_error **error);

/* Rows of a run, which go to the backend together. */
typedef struct kj_linear_batch {
    const kj_linear_code *code;
    kj_run run;          /* its batch counts these rows, but its bindings are not theirs */
    double *values;      /* [row][value] */
    double *growth;      /* by step, the most in any row; and then room for those of one */
    kj_ir conjugates;    /* it has only tables */
    const void **tables; /* the run's, and then those */
    const char *initial; /* [row], in host memory, if the code's is given and is not held */
    bool numbers_differ; /* so a row's values must serve as its own numbers too */
} kj_linear_batch;

/* The most rows that a batch should have. */
uint64_t kj_linear_batch_rows(const kj_linear_code *code, const kj_run *run);
/* Computes the values for the `chosen` rows of the run, or for all if that is NULL. With no rows, it only
 * compiles. Release it in any case. */
kj_status kj_linear_batch_start(kj_linear_batch *batch, const kj_linear_code *code, const kj_run *run,
                                const kj_words *chosen, kj_error **error);
void kj_linear_batch_release(kj_linear_batch *batch);

/* Runs all the ops, in an allocation of the backend's store. */
kj_status kj_linear_apply(const kj_linear_batch *batch, void *vectors, kj_error **error);
/* The same in vectors of its own, which it then gives to `read`. */
kj_status kj_linear_apply_and_read(const kj_linear_batch *batch, kj_use_states read, const void *context,
                                   kj_error **error);
/* The real part of each functional, for each of the vectors in turn. */
kj_status kj_read_functionals(const kj_team *team, const kj_store *store, kj_held vectors,
                              const kj_functional *functionals, size_t count, double *results,
                              kj_error **error);
/* Answers a readout of observables, but for a variance. Each result has the length that it has for a node. */
kj_status kj_linear_answer(kj_linear_batch *batch, kj_readout readout, kj_rows cotangents, kj_rows tangents,
                           const kj_results results[KJ_RESULTS], kj_error **error);

/* What follows is for the files of this folder. */

/* A range of the ops, as a routine. */
typedef struct kj_linear_segment {
    kj_shared shared;
    kj_linkage linkage;
    uint32_t first_element;
    kj_contributions contributions; /* by output */
} kj_linear_segment;

typedef enum kj_direction { KJ_FORWARD, KJ_BACKWARD, KJ_BACKWARD_TO_START } kj_direction;

typedef struct kj_op_range {
    uint32_t first, end;
    kj_direction direction;
} kj_op_range;

static inline double *kj_linear_values(const kj_linear_batch *batch, uint64_t row)
{
    return batch->values + row * batch->code->linear.values;
}

static inline size_t kj_linear_bytes(const kj_linear_code *code, const kj_run *run)
{
    return kj_state_bytes(code->linear.ir.qubits, run->context->options.settings.single);
}

/* Computes the steps' entries from each row's rates, and the growth if there is room for it. False if memory
 * ran out. */
bool kj_linear_batch_fill(const kj_linear_batch *batch);
/* On vectors in host memory, or ones that are `held`, end to end. `initial` is NULL for the first unit
 * vector. A backward run is on pairs, and adds to `gradients`, which is [row][site]. */
kj_status kj_linear_run_range(const kj_linear_batch *batch, kj_op_range range, const void *initial,
                              void *vectors, bool held, double *gradients, kj_error **error);
/* Fills each row's outputs, and the derivatives of its cotangent times those. */
kj_status kj_linear_gradient(kj_linear_batch *batch, kj_rows cotangents, double *outputs, double *gradients,
                             kj_error **error);

#endif
