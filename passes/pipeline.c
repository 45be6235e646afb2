#include "passes/pipeline.h"

#include "ir/verify.h"
#include "passes/optimize/each.h"
#include "passes/reduce/known_states.h"

/* clang-format off */
const kj_pass kj_passes[KJ_SWITCH_COUNT] = {
    [KJ_SWITCH_RESETS]  = {"resets",  KJ_PHASE_PREPARE,                      kj_remove_resets},
    [KJ_SWITCH_HOIST]   = {"hoist",   KJ_PHASE_PREPARE,                      kj_hoist_gates},
    [KJ_SWITCH_RELABEL] = {"relabel", KJ_PHASE_SIMPLIFY | KJ_PHASE_OPTIMIZE, kj_relabel},
    [KJ_SWITCH_LOWER]   = {"lower",   KJ_PHASE_SIMPLIFY | KJ_PHASE_OPTIMIZE, kj_lower},
    /* From here on, a pass takes only primitive ops. */
    [KJ_SWITCH_PAULIS]  = {"paulis",  KJ_PHASE_SIMPLIFY | KJ_PHASE_OPTIMIZE, kj_recover_paulis},
    [KJ_SWITCH_KNOWN]   = {"known",   KJ_PHASE_SIMPLIFY,                     kj_propagate_states},
    [KJ_SWITCH_DEFER]   = {"defer",   KJ_PHASE_SPLIT,                        NULL},
    [KJ_SWITCH_IDLE]    = {"idle",    KJ_PHASE_SPLIT,                        NULL},
    [KJ_SWITCH_REUSE]   = {"reuse",   KJ_PHASE_SPLIT,                        NULL},
    [KJ_SWITCH_CLIFFORD] = {"clifford", KJ_PHASE_SPLIT,                      NULL},
    [KJ_SWITCH_PIECES]  = {"pieces",  KJ_PHASE_SPLIT,                        NULL},
    [KJ_SWITCH_CONES]   = {"cones",   KJ_PHASE_SPLIT,                        NULL},
    [KJ_SWITCH_WEIGH]   = {"weigh",   KJ_PHASE_SPLIT,                        NULL},
    [KJ_SWITCH_CANCEL]  = {"cancel",  KJ_PHASE_OPTIMIZE,                     kj_cancel},
    [KJ_SWITCH_FUSE]    = {"fuse",    KJ_PHASE_OPTIMIZE,                     kj_fuse},
    [KJ_SWITCH_GROW]    = {"grow",    KJ_PHASE_SCHEDULE,                     NULL},
    [KJ_SWITCH_STAGES]  = {"stages",  KJ_PHASE_SCHEDULE,                     NULL},
    [KJ_SWITCH_SWEEPS]  = {"sweeps",  KJ_PHASE_SCHEDULE,                     NULL},
    [KJ_SWITCH_TABLES]  = {"tables",  KJ_PHASE_SCHEDULE,                     NULL},
    [KJ_SWITCH_ROWS]    = {"rows",    KJ_PHASE_SCHEDULE,                     NULL},
};
/* clang-format on */

static kj_status run_pass(const kj_pass *pass, kj_ir *ir, const kj_settings *settings, uint32_t flags,
                          kj_error **error)
{
    if (!pass->run(ir, flags))
        return kj_out_of_memory(error);
    if (!settings->verify)
        return KJ_OK;
    kj_error *fault = NULL;
    kj_status status = kj_verify(ir, &fault);
    if (status == KJ_INVALID)
        status = kj_fail(error, KJ_FAILED, "the pass '%s' left invalid IR: %s", pass->name,
                         kj_error_message(fault));
    else if (status != KJ_OK)
        status = kj_out_of_memory(error);
    kj_error_free(fault);
    return status;
}

kj_status kj_run_passes(kj_ir *ir, kj_phase phase, const kj_settings *settings, uint32_t flags,
                        kj_switch last, kj_error **error)
{
    if (ir->state_input)
        flags |= KJ_GIVEN;
    if (phase == KJ_PHASE_SIMPLIFY)
        flags |= KJ_TO_SPLIT;
    for (unsigned row = 0; row < KJ_SWITCH_COUNT && row <= last; row++) {
        const kj_pass *pass = &kj_passes[row];
        if (!(pass->phases & phase) || !pass->run)
            continue;
        if (!kj_may_go_on())
            return kj_out_of_memory(error);
        if (kj_is_enabled(settings, (kj_switch)row))
            KJ_TRY(run_pass(pass, ir, settings, flags, error));
        else if (row == KJ_SWITCH_LOWER) /* no later pass can run, but the scheduler needs primitive ops */
            return last == KJ_SWITCH_COUNT ? run_pass(pass, ir, settings, flags, error) : KJ_OK;
    }
    return KJ_OK;
}
