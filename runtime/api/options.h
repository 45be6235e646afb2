#ifndef KJ_RUNTIME_API_OPTIONS_H
#define KJ_RUNTIME_API_OPTIONS_H

#include "runtime/context.h"

/* The values of the option dump-after that are not rows of the pipeline. */
#define KJ_DUMP_INPUT "input"
#define KJ_DUMP_ADJOINT "adjoint"
#define KJ_DUMP_SHIFTS "parameter-shift"

/* Finds `value` among `choices`, which ends with NULL. `name` begins the message. */
kj_status kj_choose(const char *name, const char *value, size_t length, const char *const *choices,
                    uint32_t *index, kj_error **error);

#endif
