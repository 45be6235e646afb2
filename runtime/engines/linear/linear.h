/* Runs a linear circuit (passes/noise/linear.h) on the backend: its outputs, and their derivatives. */
#ifndef KJ_RUNTIME_ENGINES_LINEAR_LINEAR_H
#define KJ_RUNTIME_ENGINES_LINEAR_LINEAR_H

#include "passes/noise/linear.h"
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

/* One row of a run. */
typedef struct kj_linear_row {
    const kj_linear_code *code;
    kj_run run;
    double *values, *growth;
    kj_ir conjugates;    /* it has only tables */
    const void **tables; /* the run's, and then those */
    const void *initial; /* in host memory, if the code's is given and is not held */
} kj_linear_row;

/* Computes the values for the first row of the run. With no rows, it only compiles. Release it in any case.
 */
kj_status kj_linear_row_start(kj_linear_row *row, const kj_linear_code *code, const kj_run *run,
                              kj_error **error);
void kj_linear_row_release(kj_linear_row *row);

/* Runs all the ops, in an allocation of the backend's store. */
kj_status kj_linear_apply(const kj_linear_row *row, void *vector, kj_error **error);
/* The real part of each functional. */
kj_status kj_read_functionals(const kj_team *team, const kj_store *store, kj_held vector,
                              const kj_functional *functionals, size_t count, double *results,
                              kj_error **error);
/* Answers a readout of observables, but for a variance. Each result has the length that it has for a node,
 * and may be NULL. */
kj_status kj_linear_answer(kj_linear_row *row, kj_readout readout, const double *cotangent,
                           const double *tangent, double *const results[KJ_RESULTS], kj_error **error);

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

/* On a vector in host memory, or one that is `held`. `initial` is NULL for the first unit vector. A backward
 * run adds to `gradient`. */
kj_status kj_linear_run_range(const kj_linear_row *row, kj_op_range range, const void *initial, void *vector,
                              bool held, double *gradient, kj_error **error);
/* Fills the outputs, and the derivatives of the cotangent times those. */
kj_status kj_linear_gradient(kj_linear_row *row, const double *cotangent, double *outputs, double *gradient,
                             kj_error **error);

#endif
