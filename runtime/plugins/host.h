/* The runtime's side of ketjit/backend.h. */
#ifndef KJ_RUNTIME_PLUGINS_HOST_H
#define KJ_RUNTIME_PLUGINS_HOST_H

#include "runtime/plugins/adapter.h"

extern const kj_host kj_this_host;

/* Runs a batch on a backend that is not native: row by row, on states in host memory. */
kj_status kj_run_rows(const kj_stretches *stretches, const kj_job *job, kj_error **error);

#endif
