/* A Pauli rotation is one `rz` between changes of basis and flips that gather the parity. exp(-i a X0 Z1 / 2)
 * is `ry(-pi/2) q0; cx q1 q0; rz(a) q0; cx q1 q0; ry(pi/2) q0`. */
#include "passes/decompose.h"

#include <string.h>

#include "ir/angles.h"
#include "ir/gates.h"
#include "passes/optimize/each.h"

/* One op being replaced. `operands` starts with its controls, and has room for the rest. */
typedef struct decomposition {
    kj_ir *ir;
    KJ_ARRAY(kj_operand) operands, others;
} decomposition;

static bool sort_operands(decomposition *l, const kj_ir *source, const kj_op *op)
{
    l->operands.count = l->others.count = 0;
    size_t room = (size_t)op->operand_count + 1;
    if (!KJ_RESERVE(l->operands, room) || !KJ_RESERVE(l->others, room))
        return false;
    for (uint32_t i = 0; i < op->operand_count; i++) {
        kj_operand operand = kj_operands(source, op)[i];
        if (kj_is_control(operand))
            l->operands.items[l->operands.count++] = operand;
        else
            l->others.items[l->others.count++] = operand;
    }
    return true;
}

static bool append_gate(kj_ir *ir, const char *name, const kj_operand *operands, size_t count, kj_angle angle)
{
    return angle != KJ_NO_ANGLE &&
           kj_ir_append(ir, KJ_OP_GATE, (uint32_t)(kj_gate_find(name, strlen(name)) - kj_gates), operands,
                        (uint32_t)count, &angle);
}

/* Turns each factor into Z, or back. */
static bool change_bases(const decomposition *l, int32_t direction)
{
    bool ok = true;
    for (size_t i = 0; ok && i < l->others.count; i++) {
        kj_role role = kj_role_of(l->others.items[i]);
        kj_operand target = kj_make_operand(kj_qubit_of(l->others.items[i]), KJ_ROLE_TARGET);
        int32_t eighths = (role == KJ_ROLE_X ? -direction : direction) * KJ_QUARTER_TURN;
        if (role != KJ_ROLE_Z)
            ok = append_gate(l->ir, role == KJ_ROLE_X ? "ry" : "rx", &target, 1,
                             kj_angle_eighths(l->ir, eighths));
    }
    return ok;
}

/* Gathers the parity of the factors' qubits on the first. It is its own inverse. */
static bool gather_parity(const decomposition *l)
{
    bool ok = true;
    for (size_t i = 1; ok && i < l->others.count; i++) {
        kj_operand flip[] = {kj_make_operand(kj_qubit_of(l->others.items[i]), KJ_ROLE_IF_ONE),
                             kj_make_operand(kj_qubit_of(l->others.items[0]), KJ_ROLE_X)};
        ok = kj_ir_append(l->ir, KJ_OP_FLIP, 0, flip, KJ_LENGTH(flip), NULL);
    }
    return ok;
}

/* Only the rotation in the middle needs the controls: without it, the rest cancels. */
static bool expand_rotation(const decomposition *l, kj_angle angle)
{
    static const char *const names[] = {[KJ_ROLE_X] = "rx", [KJ_ROLE_Y] = "ry", [KJ_ROLE_Z] = "rz"};
    kj_operand first = l->others.items[0];
    size_t count = l->operands.count + 1;
    l->operands.items[count - 1] = kj_make_operand(kj_qubit_of(first), KJ_ROLE_TARGET);
    if (l->others.count == 1)
        return append_gate(l->ir, names[kj_role_of(first)], l->operands.items, count, angle);
    return change_bases(l, 1) && gather_parity(l) &&
           append_gate(l->ir, "rz", l->operands.items, count, angle) && gather_parity(l) &&
           change_bases(l, -1);
}

bool kj_expand_rotations(kj_ir *ir)
{
    kj_ir source = kj_take_ops(ir);
    decomposition l = {.ir = ir};
    bool ok = true;
    for (size_t i = 0; ok && i < source.ops.count; i++) {
        const kj_op *op = &source.ops.items[i];
        if (op->kind == KJ_OP_ROTATION)
            ok = sort_operands(&l, &source, op) && expand_rotation(&l, *kj_arguments(&source, op));
        else if (op->kind != KJ_OP_BLOCK)
            ok = kj_ir_append_copy(ir, &source, op);
    }
    kj_free(l.operands.items);
    kj_free(l.others.items);
    kj_ir_release(&source);
    return ok;
}
