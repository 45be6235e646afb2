/* `lower` replaces each gate with its body in ir/gates.c, which is made of the primitive ops:
 *
 *     h q0; crz(a) q0 q1   becomes   phase(pi) q0=1; rotation(0.5pi) Y0; rotation(a) q0=1 Z1
 *
 * An op with a small table has a body too: see ir/tables.h.
 *
 * Guarantees: no GATE op is left, and no BLOCK, since later passes may change what a block held. */
#include "ir/gates.h"
#include "ir/tables.h"
#include "passes/optimize/each.h"

bool kj_lower(kj_ir *ir, uint32_t flags)
{
    (void)flags;
    return kj_lower_with_sites(ir, NULL, 0);
}

bool kj_lower_with_sites(kj_ir *ir, uint32_t *sites, uint32_t count)
{
    kj_ir source = kj_take_ops(ir);
    bool ok = true;
    for (size_t i = 0, site = 0; ok && i < source.ops.count; i++) {
        const kj_op *op = &source.ops.items[i];
        while (site < count && sites[site] == i)
            sites[site++] = (uint32_t)ir->ops.count;
        if (op->kind == KJ_OP_GATE)
            ok = kj_gate_expand(ir, &source, op);
        else if (kj_has_table(op) && kj_body_numbers(&source, op))
            ok = kj_table_expand(ir, &source, op);
        else if (op->kind != KJ_OP_BLOCK)
            ok = kj_ir_append_copy(ir, &source, op);
    }
    kj_ir_release(&source);
    return ok;
}
