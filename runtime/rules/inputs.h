/* The rule `inputs`: the entries of each MATRIX_INPUT and PREPARE_INPUT become numbers of the circuit. It is
 * always a recipe's root, and its data is a kj_span of kj_input. */
#ifndef KJ_RUNTIME_RULES_INPUTS_H
#define KJ_RUNTIME_RULES_INPUTS_H

#include "runtime/recipe/run.h"

/* That every matrix is unitary and every state normalised, if the recipe has any. The rule checks this too,
 * but a caller that repeats rows must do so first, for the message to name the right one. */
kj_status kj_check_entries(const kj_run *run, kj_error **error);

#endif
