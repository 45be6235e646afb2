#include <string.h>

#include "passes/optimize/each.h"
#include "passes/pipeline.h"

typedef struct item_pass {
    const char *name;
    kj_switch control;
    void (*run)(kj_rewrite *rewrite);
} item_pass;

static const char *const first_passes[] = {"input", "relabel", "lower"};
static const item_pass item_passes[] = {
    {"paulis", KJ_SWITCH_PAULIS, kj_recover_paulis},
    {"cancel", KJ_SWITCH_CANCEL, kj_cancel},
    {"fuse", KJ_SWITCH_FUSE, kj_fuse},
};

const char *kj_pass_name(size_t index)
{
    if (index < KJ_LENGTH(first_passes))
        return first_passes[index];
    index -= KJ_LENGTH(first_passes);
    return index < KJ_LENGTH(item_passes) ? item_passes[index].name : NULL;
}

static bool run_passes(kj_ir *ir, const kj_settings *settings, uint32_t flags, const char *last)
{
    if (strcmp(last, "input") == 0)
        return true;
    if (!(flags & KJ_GIVEN) && kj_is_enabled(settings, KJ_SWITCH_RELABEL) && !kj_relabel(ir))
        return false;
    if (strcmp(last, "relabel") == 0)
        return true;
    if (!kj_lower(ir))
        return false;
    /* A wider circuit is never run whole, only printed. */
    if (strcmp(last, "lower") == 0 || ir->qubits > KJ_MAX_ITEM_QUBITS)
        return true;

    kj_rewrite rewrite;
    kj_rewrite_begin(&rewrite, ir);
    for (size_t i = 0; !rewrite.failed && i < KJ_LENGTH(item_passes); i++) {
        if (kj_is_enabled(settings, item_passes[i].control))
            item_passes[i].run(&rewrite);
        if (strcmp(last, item_passes[i].name) == 0)
            break;
    }
    return kj_rewrite_end(&rewrite);
}

kj_status kj_optimize(kj_ir *ir, const kj_settings *settings, uint32_t flags, const char *last,
                      kj_error **error)
{
    return run_passes(ir, settings, flags, last) ? KJ_OK : kj_out_of_memory(error);
}
