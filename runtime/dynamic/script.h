/* A dynamic circuit cut into steps: stretches of gates, which are routines, and what lies between them. */
#ifndef KJ_RUNTIME_DYNAMIC_SCRIPT_H
#define KJ_RUNTIME_DYNAMIC_SCRIPT_H

#include "runtime/evaluator.h"

typedef enum kj_step_kind {
    KJ_STEP_STRETCH,  /* `which` numbers the stretch; for the next two, the op */
    KJ_STEP_COLLAPSE, /* a MEASURE, an OBSERVE or a RESET */
    KJ_STEP_COMPUTE,
    KJ_STEP_JUMP,   /* to the step `target` */
    KJ_STEP_UNLESS, /* the same, if the variable `which` is 0 */
    KJ_STEP_STOP,
    KJ_STEP_CLASH,
} kj_step_kind;

typedef struct kj_step {
    kj_step_kind kind;
    uint32_t which, target;
} kj_step;

typedef struct kj_stretch {
    uint32_t first_op, end_op; /* its gates, among which may be ops that were moved to the start or the end */
    uint64_t qubits;
    bool reads_variables;
    kj_routine_slot routines[2]; /* from all zeros, and from a given state */
} kj_stretch;

/* A measurement that nothing depends on. It is left out, and sampled from the final state. */
typedef struct kj_terminal {
    uint32_t qubit, bit;
} kj_terminal;

typedef struct kj_script {
    const kj_context *context;
    const kj_ir *ir;
    kj_ir ordered; /* what `ir` becomes: it borrows all but its list of ops */
    KJ_ARRAY(kj_step) steps;
    uint32_t leading_resets; /* the first steps, which reset qubits before their first use */
    KJ_ARRAY(kj_stretch) stretches;
    KJ_ARRAY(kj_terminal) terminals; /* the last first */
} kj_script;

/* Fills a script that has only its context and IR, and must not be moved afterwards. False if memory ran out.
 */
bool kj_script_write(kj_script *script);
void kj_script_release(kj_script *script);
/* Compiles it when it is first needed. The variables that it reads follow the elements of the parameters. */
kj_status kj_script_routine(kj_script *script, uint32_t stretch, bool given, kj_routine **routine,
                            kj_error **error);

#endif
