/* Calling the host's functions, whose signatures are known only at run time. */
#ifndef KJ_RUNTIME_RULES_BRANCH_EXTERNS_H
#define KJ_RUNTIME_RULES_BRANCH_EXTERNS_H

#include "ir/classical.h"
#include "passes/blocks.h"

typedef struct kj_callee kj_callee;

/* Finds the call's function for each extern that the circuit calls. Free the result with kj_free. */
kj_status kj_externs_link(const kj_ir *ir, const kj_call *call, kj_callee **callees, kj_error **error);
/* Runs a CALL, taking its ARGUMENTs from the variables. */
kj_word kj_extern_call(kj_callee *callees, const kj_instruction *call, const kj_word *variables);

#endif
