/* The pipeline: every pass and every choice of the compiler, in order, as rows of one table. */
#ifndef KJ_PASSES_PIPELINE_H
#define KJ_PASSES_PIPELINE_H

#include "ir/ir.h"
#include "passes/settings.h"

typedef enum kj_phase {
    KJ_PHASE_PREPARE = 1,   /* the whole circuit, with its measurements and classical ops */
    KJ_PHASE_SIMPLIFY = 2,  /* a static circuit that starts from all zeros, and is about to be split */
    KJ_PHASE_SPLIT = 4,     /* choices in splitting it into subcircuits */
    KJ_PHASE_OPTIMIZE = 8,  /* each circuit that is then run */
    KJ_PHASE_SCHEDULE = 16, /* choices in making a plan of it */
} kj_phase;

typedef struct kj_pass {
    const char *name;
    uint32_t phases;
    /* Rewrites the IR, and returns false if memory ran out. NULL for a choice that other code makes by asking
     * kj_is_enabled. */
    bool (*run)(kj_ir *ir, uint32_t flags);
} kj_pass;

extern const kj_pass kj_passes[KJ_SWITCH_COUNT];

/* Runs the phase's enabled passes, up to and including `last`, or all of them if that is KJ_SWITCH_COUNT.
 * `flags` is KJ_GIVEN and KJ_KEEP; a circuit with a state input is always KJ_GIVEN.
 *
 * The IR becomes an equivalent, global phase included. PREPARE changes only the array `ops`. A whole SIMPLIFY
 * or OPTIMIZE leaves no GATE op, whatever is switched off. After a failure the IR can only be released. */
kj_status kj_run_passes(kj_ir *ir, kj_phase phase, const kj_settings *settings, uint32_t flags,
                        kj_switch last, kj_error **error);

#endif
