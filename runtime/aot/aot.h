/* Compiling ahead of time: a program becomes an object or a shared library that needs nothing of ketjit. */
#ifndef KJ_RUNTIME_AOT_AOT_H
#define KJ_RUNTIME_AOT_AOT_H

#include "backends/freezer.h"
#include "runtime/api/program.h"

/* Whether the kind is object, shared or header. */
bool kj_is_ahead_of_time(const char *kind);
kj_status kj_emit_ahead_of_time(const kj_program *program, const char *kind, kj_text *text, kj_error **error);

/* Defines kj_this_library, for a circuit whose measurements are all terminal. */
kj_status kj_freeze_program(const kj_program *program, kj_freezer *freezer, kj_error **error);
/* Runs the C compiler, and appends what it made. */
kj_status kj_link_library(const kj_freezer *freezer, bool shared, kj_text *library, kj_error **error);

/* The files that a library is compiled from: a path and then its text, each with a NUL, until an empty path.
 */
extern const unsigned char kj_standalone_sources[];

#endif
