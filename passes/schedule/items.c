/* Reads ops as items. items.h has an example. */
#include "passes/schedule/items.h"

kj_item kj_item_read(const kj_ir *ir, size_t index)
{
    const kj_op *op = &ir->ops.items[index];
    kj_item item = {.kind = op->kind, .variant = op->variant, .op = (uint32_t)index};
    item.argument = kj_argument_count(op) ? *kj_arguments(ir, op) : 0;
    for (uint32_t i = 0; i < op->operand_count; i++) {
        uint64_t bit = kj_bit(kj_qubit_of(kj_operands(ir, op)[i]));
        kj_role role = kj_role_of(kj_operands(ir, op)[i]);
        if (kj_is_pauli(role)) {
            item.x |= kj_flips(role) ? bit : 0;
            item.z |= kj_reads(role) ? bit : 0;
        } else if (kj_is_control(role)) {
            item.controls |= bit;
            item.ones |= role == KJ_ROLE_IF_ONE ? bit : 0;
        } else if (op->kind == KJ_OP_MAP && role == KJ_ROLE_SELECT) {
            item.selects |= bit;
        } else {
            item.targets |= bit;
        }
    }
    return item;
}

void kj_item_move(kj_item *item, const uint8_t *places)
{
    item->x = kj_mask_move(item->x, places);
    item->z = kj_mask_move(item->z, places);
    item->controls = kj_mask_move(item->controls, places);
    item->ones = kj_mask_move(item->ones, places);
    item->targets = kj_mask_move(item->targets, places);
    item->selects = kj_mask_move(item->selects, places);
}

void kj_fold_negations(kj_items *items)
{
    size_t opened_at[KJ_MAX_ITEM_QUBITS], kept = 0;
    uint64_t open = 0; /* the qubits that have had an x, and since then only controls and flips */
    for (size_t i = 0; i < items->count; i++) {
        kj_item *item = &items->items[i];
        if (item->kind != KJ_OP_FLIP)
            open &= ~(kj_item_needs(item) | item->z);
        if (item->kind != KJ_OP_FLIP || item->controls)
            continue;
        open ^= item->x;
        if (open & item->x) {
            opened_at[kj_lowest(item->x)] = i;
            continue;
        }
        kj_item *first = &items->items[opened_at[kj_lowest(item->x)]];
        for (kj_item *between = first; between < item; between++)
            between->ones ^= between->controls & item->x;
        first->x = item->x = 0;
    }
    for (size_t i = 0; i < items->count; i++)
        if (items->items[i].kind != KJ_OP_FLIP || items->items[i].x)
            items->items[kept++] = items->items[i];
    items->count = kept;
}
