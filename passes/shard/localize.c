/* Writes a segment as ops on one rank's cells. A slot is a constant there: a control on it keeps or removes
 * an op, and a Z on it is a sign. */
#include "passes/shard/shard.h"

typedef struct localizer {
    const kj_sharding *sharding;
    const kj_segment *segment;
    uint64_t index; /* of the rank's first amplitude */
    kj_ir ir;
    kj_angle_copier angles; /* a segment gets only its own, or a long circuit would take quadratic time */
} localizer;

/* The order of a matrix's targets matters, so they come from its op. */
static uint32_t list_operands(const localizer *w, const kj_item *item, kj_operand *operands)
{
    const kj_sharding *sharding = w->sharding;
    uint64_t cells = kj_low_bits(sharding->local_qubits);
    uint32_t count = 0;
    KJ_EACH_BIT (cell, item->controls & cells)
        operands[count++] =
            kj_make_operand((uint32_t)cell, item->ones >> cell & 1 ? KJ_ROLE_IF_ONE : KJ_ROLE_IF_ZERO);
    static const kj_role roles[] = {KJ_ROLE_TARGET, KJ_ROLE_X, KJ_ROLE_Z, KJ_ROLE_Y};
    KJ_EACH_BIT (cell, (item->x | item->z) & cells)
        operands[count++] =
            kj_make_operand((uint32_t)cell, roles[(item->x >> cell & 1) | (item->z >> cell & 1) << 1]);
    const kj_op *op = item->targets | item->selects ? &sharding->ir->ops.items[item->op] : NULL;
    for (uint32_t i = 0; op && i < op->operand_count; i++) {
        kj_operand operand = kj_operands(sharding->ir, op)[i];
        if (kj_role_of(operand) == KJ_ROLE_TARGET || kj_role_of(operand) == KJ_ROLE_SELECT)
            operands[count++] = kj_make_operand(w->segment->places[sharding->names[kj_qubit_of(operand)]],
                                                kj_role_of(operand));
    }
    return count;
}

/* The item is on the bits of the index. */
static bool write_item(localizer *w, kj_item item)
{
    uint64_t slots = ~kj_low_bits(w->sharding->local_qubits);
    if ((w->index ^ item.ones) & item.controls & slots)
        return true;
    bool negated = kj_parity(item.z & w->index);
    if (item.kind == KJ_OP_EXPECT) {
        item.variant ^= negated ? KJ_NEGATIVE : 0;
    } else if (item.kind == KJ_OP_PHASE || item.kind == KJ_OP_ROTATION || item.kind == KJ_OP_ADD) {
        item.argument = item.op == KJ_ADDED_OP ? kj_angle_eighths(&w->ir, (int32_t)item.argument)
                                               : kj_angle_copy(&w->angles, item.argument);
        item.argument = negated ? kj_angle_negated(&w->ir, item.argument) : item.argument;
        if (item.argument == KJ_NO_ANGLE)
            return false;
    }
    kj_operand operands[KJ_MAX_ITEM_QUBITS];
    uint32_t count = list_operands(w, &item, operands);
    return kj_ir_append(&w->ir, item.kind, item.variant, operands, count, &item.argument);
}

static bool write_task(localizer *w, const kj_item *task)
{
    const kj_sharding *sharding = w->sharding;
    kj_item item = *task;
    kj_item_move(&item, w->segment->places);
    if (item.kind == KJ_OP_DROP) {
        kj_operand operand = kj_make_operand(kj_lowest(item.x), KJ_ROLE_TARGET);
        return kj_ir_append(&w->ir, KJ_OP_DROP, 0, &operand, 1, &item.argument);
    }
    if (item.kind != KJ_OP_BLOCK)
        return write_item(w, item);
    /* A block that reads a slot falls apart into its ops. */
    bool ok = item.targets >> sharding->local_qubits || write_item(w, item);
    for (uint32_t i = 1; ok && i <= item.argument; i++) {
        kj_item member = kj_item_read(sharding->ir, item.op + i);
        kj_item_move(&member, sharding->names);
        kj_item_move(&member, w->segment->places);
        ok = write_item(w, member);
    }
    return ok;
}

bool kj_sharding_localize(const kj_sharding *sharding, uint32_t rank, kj_each_segment each, void *context)
{
    localizer w = {.sharding = sharding,
                   .index = (uint64_t)rank << sharding->local_qubits,
                   .angles = {.from = sharding->ir, .to = &w.ir}};
    bool ok = true;
    uint64_t cells = kj_low_bits(sharding->local_qubits);
    for (size_t index = 0; ok && index < sharding->segments.count; index++) {
        const kj_segment *segment = w.segment = &sharding->segments.items[index];
        w.ir = (kj_ir){.qubits = sharding->local_qubits, .elements = sharding->ir->elements};
        for (size_t i = 0; ok && i < segment->task_count; i++) {
            const kj_item *item = &sharding->tasks.items[segment->first_task + i].item;
            w.ir.outputs = item->kind == KJ_OP_EXPECT ? sharding->ir->outputs : w.ir.outputs;
            ok = write_task(&w, item);
        }
        kj_angle_copier_restart(&w.angles);

        bool keeps = index + 1 < sharding->segments.count || sharding->flags & KJ_KEEP;
        kj_absence absent = {cells & ~segment->present_before, cells & ~segment->present_after};
        if (ok)
            ok = each(context, index, &w.ir, KJ_GIVEN | (keeps ? KJ_KEEP : 0), absent);
        else
            kj_ir_release(&w.ir);
    }
    kj_angle_copier_release(&w.angles);
    return ok;
}
