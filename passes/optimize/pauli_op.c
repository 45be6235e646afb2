#include "passes/optimize/pauli_op.h"

#include "passes/optimize/each.h"

kj_item kj_item_read(const kj_ir *ir, size_t index)
{
    const kj_op *op = &ir->ops.items[index];
    kj_item item = {.kind = op->kind, .variant = op->variant, .op = (uint32_t)index};
    item.argument = kj_argument_count(op) ? *kj_arguments(ir, op) : 0;
    item.targets = op->kind > KJ_OP_RESET ? UINT64_MAX : 0;
    for (uint32_t i = 0; i < op->operand_count; i++) {
        uint64_t bit = kj_bit(kj_qubit_of(kj_operands(ir, op)[i]));
        kj_role role = kj_role_of(kj_operands(ir, op)[i]);
        item.targets |= role == KJ_ROLE_TARGET ? bit : 0;
        item.x |= role == KJ_ROLE_X || role == KJ_ROLE_Y ? bit : 0;
        item.z |= role == KJ_ROLE_Z || role == KJ_ROLE_Y ? bit : 0;
        item.controls |= role >= KJ_ROLE_IF_ZERO ? bit : 0;
        item.ones |= role == KJ_ROLE_IF_ONE ? bit : 0;
    }
    return item;
}

void kj_rewrite_begin(kj_rewrite *rewrite, kj_ir *ir)
{
    *rewrite = (kj_rewrite){.ir = ir};
    rewrite->failed = !KJ_RESERVE(rewrite->items, ir->ops.count + 1) || !rewrite->items.items;
    for (size_t i = 0; !rewrite->failed && i < ir->ops.count; i++) {
        kj_item item = kj_item_read(ir, i);
        if (item.kind == KJ_OP_PHASE && !item.controls)
            kj_rewrite_add_phase(rewrite, item.argument);
        else
            rewrite->items.items[rewrite->items.count++] = item;
    }
}

kj_angle kj_rewrite_check(kj_rewrite *rewrite, kj_angle angle)
{
    rewrite->failed |= angle == KJ_NO_ANGLE;
    return angle == KJ_NO_ANGLE ? 0 : angle;
}

/* Generic phases are not summed: a long sum of angles loses more than a product of phases does. */
void kj_rewrite_add_phase(kj_rewrite *rewrite, kj_angle angle)
{
    int fixed = kj_angle_class(rewrite->ir, kj_rewrite_check(rewrite, angle));
    if (fixed != KJ_GENERIC)
        rewrite->phase_eighths = (rewrite->phase_eighths + fixed) % KJ_TURN;
    else
        rewrite->failed |= !KJ_PUSH(rewrite->phases, angle);
}

kj_item kj_item_as_rotation(const kj_item *item)
{
    if (item->kind != KJ_OP_PHASE || item->ones != item->controls || item->ones & (item->ones - 1))
        return *item;
    return (kj_item){.kind = KJ_OP_ROTATION, .argument = item->argument, .op = item->op, .z = item->ones};
}

void kj_rewrite_to_rotation(kj_rewrite *rewrite, kj_item *item)
{
    kj_item rotation = kj_item_as_rotation(item);
    if (rotation.kind != item->kind)
        kj_rewrite_add_phase(rewrite, kj_angle_halved(rewrite->ir, item->argument));
    *item = rotation;
}

static bool append_item(kj_ir *ir, const kj_ir *source, const kj_item *item)
{
    if (item->kind != KJ_OP_BLOCK && item->targets)
        return kj_ir_append_copy(ir, source, &source->ops.items[item->op]);
    kj_operand operands[KJ_MAX_ITEM_QUBITS];
    uint32_t count = 0;
    KJ_EACH_BIT (qubit, item->controls)
        operands[count++] =
            kj_make_operand((uint32_t)qubit, item->ones >> qubit & 1 ? KJ_ROLE_IF_ONE : KJ_ROLE_IF_ZERO);
    static const kj_role roles[] = {KJ_ROLE_TARGET, KJ_ROLE_X, KJ_ROLE_Z, KJ_ROLE_Y};
    KJ_EACH_BIT (qubit, item->x | item->z | item->targets)
        operands[count++] =
            kj_make_operand((uint32_t)qubit, roles[(item->x >> qubit & 1) | (item->z >> qubit & 1) << 1]);
    return kj_ir_append(ir, item->kind, item->variant, operands, count, &item->argument);
}

bool kj_rewrite_end(kj_rewrite *rewrite)
{
    kj_ir *ir = rewrite->ir;
    if (rewrite->phase_eighths) {
        kj_angle fixed = kj_rewrite_check(rewrite, kj_angle_eighths(ir, rewrite->phase_eighths));
        rewrite->failed |= !KJ_PUSH(rewrite->phases, fixed);
    }
    kj_ir source = kj_take_ops(ir);
    bool ok = !rewrite->failed;
    for (size_t i = 0; ok && i < rewrite->phases.count; i++)
        ok = kj_ir_append(ir, KJ_OP_PHASE, 0, NULL, 0, &rewrite->phases.items[i]);
    for (size_t i = 0; ok && i < rewrite->items.count; i++)
        ok = append_item(ir, &source, &rewrite->items.items[i]);
    kj_ir_release(&source);
    kj_free(rewrite->items.items);
    kj_free(rewrite->phases.items);
    return ok;
}

bool kj_rewrite_with(kj_ir *ir, void (*pass)(kj_rewrite *rewrite))
{
    if (ir->qubits > KJ_MAX_ITEM_QUBITS)
        return true;
    kj_rewrite rewrite;
    kj_rewrite_begin(&rewrite, ir);
    if (!rewrite.failed)
        pass(&rewrite);
    return kj_rewrite_end(&rewrite);
}
