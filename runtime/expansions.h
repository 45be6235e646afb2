/* What the differentiating passes make of a program, by all of its parameters, for people to read. */
#ifndef KJ_RUNTIME_EXPANSIONS_H
#define KJ_RUNTIME_EXPANSIONS_H

#include "runtime/api/program.h"

/* More values of the option dump-after. */
#define KJ_DUMP_ADJOINT "adjoint"
#define KJ_DUMP_SHIFTS "parameter-shift"

/* Whether the program's dump-after is one of them. */
bool kj_dumps_expansion(const kj_program *program);
kj_status kj_print_expansion(const kj_program *program, kj_text *text, kj_error **error);

#endif
