/* The flags that say what to differentiate by, and how. */
#ifndef CLI_COLUMNS_H
#define CLI_COLUMNS_H

#include "frontend/cli/arguments.h"
#include "frontend/cli/names.h"

#define WRT_FLAG \
    {"--wrt", "NAME,...", "the parameters or elements to differentiate by; all by default", FLAG_REPEATS}
#define METHOD_FLAG \
    {"--method", "NAME", "adjoint (the default), parameter-shift, finite-diff or spsa", FLAG_ONCE}

typedef struct column_list {
    uint32_t *elements;
    size_t count;
} column_list;

column_list read_columns(const arguments *given, const parameter_names *names);

#endif
