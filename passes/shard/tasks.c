#include "passes/shard/tasks.h"

#include <string.h>

uint32_t kj_least_local_qubits(const kj_ir *ir)
{
    uint32_t least = KJ_LANE_CELLS;
    for (const kj_op *op = ir->ops.items; op != ir->ops.items + ir->ops.count; op++) {
        uint32_t width = op->operand_count - kj_control_count(ir, op);
        /* A channel acts on both sides of a density matrix, and on its adjoint. */
        if (kj_is_noise(op))
            least = KJ_MAX(least, 2 * KJ_MIN(KJ_MAX(width, 2), KJ_MAX_KRAUS_QUBITS) + 1);
        else if (kj_has_numbers(op) || op->kind == KJ_OP_MATRIX_INPUT || op->kind == KJ_OP_PREPARE_INPUT)
            least = KJ_MAX(least, width);
    }
    return least;
}

/* A block may only read one of its qubits. */
static kj_task_item make_task(const kj_sharding *sharding, kj_item item)
{
    kj_task_item task = {item, (kj_item_flips(&item) & ~KJ_ORDER_LINE) | item.selects};
    if (kj_item_resizes(&item) || item.kind == KJ_OP_BLOCK)
        task.flips = 0;
    for (uint32_t i = 1; item.kind == KJ_OP_BLOCK && i <= item.argument; i++) {
        kj_item member = kj_item_read(sharding->ir, item.op + i);
        task.flips |= kj_mask_move(kj_item_flips(&member), sharding->names);
    }
    return task;
}

/* Turns the X or Y on each of `qubits` into Z, or back. */
static bool change_basis(const kj_sharding *sharding, kj_backlog *backlog, uint64_t qubits, uint64_t ys,
                         bool back)
{
    KJ_EACH_BIT (qubit, qubits) {
        bool is_y = ys >> qubit & 1;
        kj_item turn = {.kind = KJ_OP_ROTATION,
                        .argument = is_y != back ? KJ_QUARTER_TURN : KJ_TWO_TURNS - KJ_QUARTER_TURN,
                        .op = KJ_ADDED_OP,
                        .x = kj_bit(qubit),
                        .z = is_y ? 0 : kj_bit(qubit)};
        if (!KJ_PUSH(backlog->tasks, make_task(sharding, turn)))
            return false;
    }
    return true;
}

/* A Pauli string may flip more qubits than there are cells. The highest of them are then only read. */
static bool add_task(const kj_sharding *sharding, kj_backlog *backlog, kj_item item)
{
    uint64_t excess = 0, ys = item.z;
    while (kj_count_bits(item.x | item.targets) > sharding->local_qubits) {
        excess |= kj_bit(kj_highest(item.x));
        item.x &= ~excess;
        item.z |= excess;
    }
    kj_task_item task = make_task(sharding, item);
    backlog->most_flips = KJ_MAX(backlog->most_flips, kj_count_bits(task.flips));
    return change_basis(sharding, backlog, excess, ys, false) && KJ_PUSH(backlog->tasks, task) &&
           change_basis(sharding, backlog, excess, ys, true);
}

static uint64_t flipped_lines(const kj_task_item *task)
{
    return task->flips | (kj_item_flips(&task->item) & KJ_ORDER_LINE);
}

/* Moves to the end what no output and no flip of a top qubit depends on. If nobody sees the state, it goes.
 */
static bool defer_tail(const kj_sharding *sharding, kj_backlog *backlog)
{
    kj_task_item *tasks = backlog->tasks.items;
    bool keeps = sharding->flags & KJ_KEEP, all = false;
    size_t count = backlog->tasks.count, deferred = 0;
    while (!keeps && count && tasks[count - 1].item.kind != KJ_OP_EXPECT)
        count--;
    kj_task_item *tail = kj_allocate(count, sizeof *tail);
    if (!tail)
        return false;
    uint64_t flips = 0, reads = 0;
    for (size_t i = count; i--;) {
        const kj_task_item *task = &tasks[i];
        uint64_t dropped = task->item.kind == KJ_OP_DROP ? task->item.x : 0;
        all |= task->item.kind == KJ_ITEM_BIRTH;
        if (all || dropped ||
            (keeps ? task->flips >> sharding->local_qubits : task->item.kind == KJ_OP_EXPECT) ||
            flipped_lines(task) & reads || kj_item_reads(&task->item) & flips) {
            flips |= flipped_lines(task) | dropped;
            reads |= kj_item_reads(&task->item) | dropped;
            tasks[i + deferred] = *task;
        } else {
            tail[count - ++deferred] = *task;
        }
    }
    backlog->tail = count - deferred;
    backlog->tasks.count = keeps ? count : backlog->tail;
    memmove(tasks, tasks + deferred, backlog->tail * sizeof *tasks);
    memcpy(tasks + backlog->tail, tail + backlog->tail, deferred * sizeof *tasks);
    kj_free(tail);
    return true;
}

bool kj_list_tasks(kj_sharding *sharding, const kj_settings *settings, kj_backlog *backlog)
{
    kj_plan unused = {0};
    kj_planner planner = {sharding->ir, settings, sharding->flags, .plan = &unused};
    bool ok = kj_order_items(&planner) && KJ_RESERVE(backlog->tasks, planner.items.count + 1);
    memcpy(sharding->names, planner.positions, sizeof sharding->names);
    backlog->most_flips = 1;
    for (size_t i = 0; ok && i < planner.items.count; i++)
        ok = add_task(sharding, backlog, planner.items.items[i]);
    kj_free(planner.items.items);
    return ok && defer_tail(sharding, backlog);
}

uint64_t kj_trace_needs(kj_tracer *tracer, const kj_task_item *task)
{
    const kj_item *item = &task->item;
    /* What was put off until after a birth would run on twice the state. */
    if (item->kind == KJ_ITEM_BIRTH)
        tracer->floor = tracer->all;
    if (item->kind != tracer->term_kind || item->targets != tracer->term_targets) {
        KJ_EACH_BIT (line, tracer->term_lines) {
            tracer->flipped[0][line] |= tracer->flipped[1][line];
            tracer->read[0][line] |= tracer->read[1][line];
        }
        tracer->term_lines = 0;
    }
    tracer->term_kind = item->kind;
    tracer->term_targets = item->targets;

    uint64_t flips = flipped_lines(task), reads = kj_item_reads(&task->item),
             needs = task->flips | tracer->floor;
    KJ_EACH_BIT (line, flips)
        needs |= tracer->read[0][line];
    KJ_EACH_BIT (line, reads)
        needs |= tracer->flipped[0][line];
    KJ_EACH_BIT (line, flips)
        tracer->flipped[kj_item_is_term(item)][line] |= needs;
    KJ_EACH_BIT (line, reads)
        tracer->read[kj_item_is_term(item)][line] |= needs;
    tracer->term_lines |= kj_item_is_term(item) ? flips | reads : 0;
    tracer->all |= needs;
    return needs;
}
