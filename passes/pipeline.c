#include <string.h>

#include "ir/gates.h"
#include "passes/passes.h"

const char *kj_pass_name(size_t index)
{
    static const char *const names[] = {"input", "lower"};
    return index < KJ_LENGTH(names) ? names[index] : NULL;
}

kj_status kj_optimize(kj_ir *ir, const kj_settings *settings, uint32_t flags, const char *last,
                      kj_error **error)
{
    (void)settings, (void)flags;
    if (strcmp(last, "input") == 0)
        return KJ_OK;
    kj_ir source = *ir;
    ir->ops.items = NULL, ir->words.items = NULL;
    ir->ops.count = ir->ops.capacity = ir->words.count = ir->words.capacity = 0;
    bool ok = true;
    for (const kj_op *op = source.ops.items; ok && op < source.ops.items + source.ops.count; op++)
        if (op->kind != KJ_OP_BLOCK)
            ok =
                op->kind == KJ_OP_GATE ? kj_gate_expand(ir, &source, op) : kj_ir_append_copy(ir, &source, op);
    kj_free(source.ops.items);
    kj_free(source.words.items);
    return ok ? KJ_OK : kj_out_of_memory(error);
}
