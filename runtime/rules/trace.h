/* Runs a recipe on a device that keeps the parameters and the results, by tracing its rules: see
 * execute/tape.h. That works where they lead to one run of an engine that can be traced too. */
#ifndef KJ_RUNTIME_RULES_TRACE_H
#define KJ_RUNTIME_RULES_TRACE_H

#include "runtime/recipe/engine.h"

/* The recipe is of expectations, or of a gradient if the run's trace has cotangents. If it cannot be traced,
 * this fails with KJ_UNSUPPORTED before any work. */
kj_status kj_run_traced(const kj_run *run, kj_error **error);

#endif
