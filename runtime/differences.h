/* Jacobians from values at displaced points: parameter shift, finite differences and SPSA. */
#ifndef KJ_RUNTIME_DIFFERENCES_H
#define KJ_RUNTIME_DIFFERENCES_H

#include "runtime/subject.h"

enum { KJ_MAX_ORDER = 16 };

/* Refuses options that do not go together. */
kj_status kj_check_request(const kj_request *request, kj_error **error);

/* Takes each row's values, [M], and Jacobian, [M][W], in turn. */
typedef struct kj_jacobian_sink {
    void (*take)(const void *context, uint64_t row, const double *values, const double *jacobian);
    const void *context;
} kj_jacobian_sink;

kj_status kj_take_differences(const kj_readout *readout, const kj_subject *subject, const kj_request *request,
                              kj_jacobian_sink sink, kj_error **error);

#endif
