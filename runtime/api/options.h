#ifndef KJ_RUNTIME_API_OPTIONS_H
#define KJ_RUNTIME_API_OPTIONS_H

#include <stddef.h>

#include "ketjit.h"
#include "passes/settings.h"

enum { KJ_NAME_BYTES = 64 };

/* A zeroed one has the defaults. */
struct kj_options {
    kj_settings settings;
    uint32_t threads, ranks;
    char communicator[KJ_NAME_BYTES];
    char backend[KJ_NAME_BYTES], dump_after[KJ_NAME_BYTES], target[KJ_NAME_BYTES], cpu[KJ_NAME_BYTES];
    char name[KJ_NAME_BYTES];
};

/* Finds `value` among `choices`, which ends with NULL. `name` begins the message. */
kj_status kj_choose(const char *name, const char *value, size_t length, const char *const *choices,
                    uint32_t *index, kj_error **error);

#endif
