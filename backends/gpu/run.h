/* Runs a plan on the device. */
#ifndef KJ_BACKENDS_GPU_RUN_H
#define KJ_BACKENDS_GPU_RUN_H

#include "backends/gpu/kernels.h"
#include "backends/gpu/lower.h"
#include "execute/variant.h"

/* A stage without a kernel of its own is interpreted. */
kj_status kj_gpu_run(const kj_tiered_plan *tiered, const kj_job *job, kj_error **error);
/* In the run of one row. */
double kj_gpu_launches(const kj_gpu_plan *plan, bool given);

/* These have only `start` and `bind`. */
extern const kj_variant kj_gpu_single_binder, kj_gpu_double_binder;

#endif
