/* The vectors of a gradient, for all the rows of a batch. They stay on a device if it has room for them, and
 * are otherwise in host memory. */
#ifndef KJ_RUNTIME_ENGINES_LINEAR_VECTORS_H
#define KJ_RUNTIME_ENGINES_LINEAR_VECTORS_H

#include "runtime/engines/linear/linear.h"

/* A SLOT has a vector for each row, end to end. Checkpoints have the slots from 1. */
enum { KJ_WORKING_SLOT = 0, KJ_NO_SLOT = -1 };

typedef struct kj_linear_vectors {
    kj_linear_batch batch;
    kj_rows cotangents;
    const kj_store *store;
    kj_held slots; /* the first of them */
    kj_held pairs; /* each row's vector, and then its adjoint */
    void *unfinished;
} kj_linear_vectors;

/* It must not move afterwards. Release it even after a failure. */
kj_status kj_vectors_start(kj_linear_vectors *v, const kj_linear_batch *batch, kj_rows cotangents,
                           uint32_t checkpoints, kj_error **error);
/* Accepts a zeroed one. */
void kj_vectors_release(kj_linear_vectors *v);

/* Runs the ops from `first` to `end`, between two slots that may be the same. `from` is KJ_NO_SLOT if `first`
 * is 0. */
kj_status kj_vectors_forward(const kj_linear_vectors *v, uint32_t first, uint32_t end, int from, int to,
                             kj_error **error);
/* Puts the working vectors in the pairs, whose adjoints stay. */
kj_status kj_vectors_pair(const kj_linear_vectors *v, kj_error **error);
/* The same for the final vectors. It reads their outputs, and starts each adjoint from its row's cotangent,
 * divided by kj_adjoint_scale. */
kj_status kj_vectors_turn_back(const kj_linear_vectors *v, double *outputs, kj_error **error);
/* So that an adjoint starts at a size that single precision holds. */
double kj_adjoint_scale(const kj_linear_vectors *v, uint64_t row);
/* Undoes ops on the pairs, as kj_linear_run_range does. */
kj_status kj_vectors_backward(const kj_linear_vectors *v, kj_op_range range, double *gradients,
                              kj_error **error);

#endif
