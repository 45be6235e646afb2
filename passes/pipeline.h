/* The pipeline from a circuit as written to the ops that the scheduler takes. */
#ifndef KJ_PASSES_PIPELINE_H
#define KJ_PASSES_PIPELINE_H

#include "ir/ir.h"
#include "passes/settings.h"

/* Rewrites `ir` to an equivalent, global phase included, with no GATE op. `flags` is KJ_GIVEN and KJ_KEEP.
 * If `last` is not empty, it stops after the pass of that name; "input" stops before the first. */
kj_status kj_optimize(kj_ir *ir, const kj_settings *settings, uint32_t flags, const char *last,
                      kj_error **error);
/* The names that `last` may have, from 0; NULL past the end. */
const char *kj_pass_name(size_t index);

#endif
