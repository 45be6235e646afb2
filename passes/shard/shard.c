/* Cuts the tasks into segments. A segment takes all that it can, and then the slots go to the qubits whose
 * absence from the cells holds up the fewest of the tasks to come.
 *
 * It ends because each cut frees the first task that waits. From all zeros it does not matter where a qubit
 * starts, so cells and slots are numbered last, to leave the final state in natural order. */
#include <string.h>

#include "passes/shard/tasks.h"

/* Every rank does all the work on a state that is not yet split, so it is split this many births before it
 * would fill a shard. Any sooner would only add exchanges. */
enum { EARLY_BIRTHS = 3 };

typedef struct sharder {
    kj_sharding *sharding;
    kj_backlog backlog;
    size_t window; /* how many tasks to look at */
    uint64_t *needs;
    uint64_t top, local, global; /* qubits. The last two are those that are alive */
    uint64_t taken_cells, used_slots;
    uint8_t places[KJ_MAX_ITEM_QUBITS];
} sharder;

static uint32_t slot_of(const sharder *c, uint64_t qubit)
{
    return c->places[qubit] - c->sharding->local_qubits;
}

static uint32_t unused_slots(const sharder *c)
{
    return c->sharding->rank_bits - kj_count_bits(c->used_slots);
}

static bool bear(sharder *c, uint64_t qubit)
{
    uint32_t cells = c->sharding->local_qubits;
    uint32_t most = KJ_MIN(cells, KJ_MAX(cells - EARLY_BIRTHS, c->backlog.most_flips + 1));
    if (unused_slots(c) && kj_count_bits(c->taken_cells) >= most)
        return false;
    c->places[kj_lowest(qubit)] = (uint8_t)kj_lowest(~c->taken_cells);
    c->taken_cells |= c->taken_cells + 1;
    c->local |= qubit;
    return true;
}

/* A drop is only a hint, and any task must still find enough cells. The cell is never used again. */
static bool drop(sharder *c, uint64_t qubit)
{
    if (!(c->local & qubit) || kj_count_bits(c->local) <= c->backlog.most_flips)
        return false;
    c->local &= ~qubit;
    return true;
}

/* A term may read a qubit that is not yet born, and so is 0 and has no place. */
static bool admit(sharder *c, kj_task_item task)
{
    uint64_t alive = c->local | c->global;
    if (task.item.kind == KJ_OP_DROP ? !drop(c, task.item.x) : task.item.ones & ~alive)
        return true;
    task.item.z &= alive;
    task.item.controls &= alive;
    return KJ_PUSH(c->sharding->tasks, task);
}

/* Moves the tasks that can run now from the backlog to the sharding. */
static bool take_tasks(sharder *c)
{
    kj_backlog *backlog = &c->backlog;
    kj_task_item *tasks = backlog->tasks.items;
    kj_tracer tracer = {0};
    size_t first = backlog->next, end = first, passed = 0, tail = backlog->tail;
    for (; end < backlog->tasks.count && passed < c->window; end++) {
        kj_task_item task = tasks[end];
        if (task.item.kind == KJ_ITEM_BIRTH) {
            if (passed || !bear(c, task.item.x))
                break;
        } else if (task.item.kind == KJ_OP_DROP ? passed : kj_trace_needs(&tracer, &task) & c->global) {
            tasks[first + passed++] = task;
            continue;
        } else if (!admit(c, task)) {
            return false;
        }
        backlog->tail += end >= tail;
    }
    memmove(tasks + end - passed, tasks + first, passed * sizeof *tasks);
    backlog->next = end - passed;
    return true;
}

static bool add_segment(sharder *c, size_t first_transfer)
{
    kj_sharding *sharding = c->sharding;
    kj_segment segment = {.first_transfer = first_transfer,
                          .transfer_count = sharding->transfers.count - first_transfer,
                          .first_task = sharding->tasks.count,
                          .present_before = kj_mask_move(c->local, c->places),
                          .used_slots = c->used_slots,
                          .global = c->global};
    if (!take_tasks(c))
        return false;
    segment.task_count = sharding->tasks.count - segment.first_task;
    segment.present_after = kj_mask_move(c->local, c->places);
    memcpy(segment.places, c->places, sizeof c->places);
    return KJ_PUSH(sharding->segments, segment);
}

/* Of two qubits that hold up as much, one that must end in a slot is better, and then one that is there. */
static size_t score(const sharder *c, uint64_t qubit, size_t held_up)
{
    bool ends_there = !held_up && c->sharding->flags & KJ_KEEP && c->top >> qubit & 1;
    return 4 * held_up + (ends_there ? 0 : 2) + (c->global >> qubit & 1 ? 0 : 1);
}

static uint64_t choose_global(const sharder *c, uint32_t count)
{
    const kj_task_item *tasks = c->backlog.tasks.items + c->backlog.next;
    size_t waiting = KJ_MIN(c->backlog.tail - c->backlog.next, c->window);
    kj_tracer tracer = {0};
    for (size_t i = 0; i < waiting; i++)
        c->needs[i] = tasks[i].item.kind == KJ_OP_DROP ? 0 : kj_trace_needs(&tracer, &tasks[i]);
    uint64_t chosen = 0, candidates = (c->local | c->global) & ~tasks->flips;
    while (count--) {
        size_t held_up[KJ_MAX_ITEM_QUBITS] = {0};
        for (size_t i = 0; i < waiting; i++)
            KJ_EACH_BIT (qubit, c->needs[i] & chosen ? 0 : c->needs[i] & candidates)
                held_up[qubit]++;
        uint64_t best = kj_lowest(candidates);
        KJ_EACH_BIT (qubit, candidates)
            best = score(c, qubit, held_up[qubit]) <= score(c, best, held_up[best]) ? qubit : best;
        chosen |= kj_bit(best);
        candidates &= ~chosen;
    }
    return chosen;
}

/* Puts a local qubit in a slot, and whichever qubit was there in its cell. */
static void pair_up(sharder *c, kj_transfer *transfer, uint64_t qubit, uint32_t slot)
{
    uint8_t cell = c->places[qubit];
    transfer->cells[transfer->count] = cell;
    transfer->slots[transfer->count++] = (uint8_t)slot;
    KJ_EACH_BIT (other, c->global) {
        if (slot_of(c, other) == slot) {
            c->places[other] = cell;
            c->global ^= kj_bit(other);
            c->local ^= kj_bit(other);
        }
    }
    c->taken_cells &= transfer->splits ? ~kj_bit(cell) : UINT64_MAX;
    c->used_slots |= kj_bit(slot);
    c->places[qubit] = (uint8_t)(c->sharding->local_qubits + slot);
    c->global ^= kj_bit(qubit);
    c->local ^= kj_bit(qubit);
}

static bool add_transfer(sharder *c, const kj_transfer *transfer)
{
    return !transfer->count || KJ_PUSH(c->sharding->transfers, *transfer);
}

static bool move_to_slots(sharder *c, uint64_t global)
{
    kj_transfer split = {.splits = true, .present = kj_mask_move(c->local, c->places)};
    while (kj_count_bits(c->global) < kj_count_bits(global))
        pair_up(c, &split, kj_highest(global & ~c->global), kj_lowest(~c->used_slots));
    kj_transfer exchange = {.present = kj_mask_move(c->local, c->places)};
    uint64_t slots = 0;
    KJ_EACH_BIT (qubit, c->global & ~global)
        slots |= kj_bit(slot_of(c, qubit));
    /* The top qubits come first, and take their own slots if they can. */
    for (uint64_t entering; (entering = global & ~c->global);) {
        uint32_t qubit = kj_highest(entering);
        uint64_t own = slots & kj_bit(qubit) >> c->sharding->local_qubits;
        uint32_t slot = kj_lowest(own ? own : slots);
        pair_up(c, &exchange, qubit, slot);
        slots &= ~kj_bit(slot);
    }
    return add_transfer(c, &split) && add_transfer(c, &exchange);
}

/* A given state fixes the numbers of the slots, so each top qubit must return to its own. */
static bool restore_slots(sharder *c)
{
    uint32_t cells = c->sharding->local_qubits;
    for (;;) {
        kj_transfer exchange = {.present = kj_mask_move(c->local, c->places)};
        uint64_t strays = 0;
        KJ_EACH_BIT (qubit, c->top)
            strays |= c->places[qubit] == qubit ? 0 : kj_bit(qubit);
        if (!strays)
            return true;
        KJ_EACH_BIT (qubit, strays & c->local)
            pair_up(c, &exchange, qubit, (uint32_t)qubit - cells);
        if (!exchange.count)
            pair_up(c, &exchange, kj_highest(c->local), kj_lowest(strays) - cells);
        if (!add_transfer(c, &exchange))
            return false;
    }
}

/* Likewise for the cells: three flips swap two of them, at the end of the last segment. */
static bool restore_cells(sharder *c)
{
    kj_sharding *sharding = c->sharding;
    uint8_t holders[KJ_MAX_ITEM_QUBITS] = {0};
    KJ_EACH_BIT (qubit, c->local)
        holders[c->places[qubit]] = (uint8_t)qubit;
    uint8_t contents[KJ_MAX_ITEM_QUBITS];
    memcpy(contents, holders, sizeof contents);
    for (uint8_t cell = 0; cell < (uint8_t)sharding->local_qubits; cell++) {
        for (uint8_t home; (home = contents[cell]) != cell;) {
            for (int step = 0; step < 3; step++) {
                uint64_t target = kj_bit(holders[step % 2 ? cell : home]),
                         control = kj_bit(holders[step % 2 ? home : cell]);
                kj_item flip = {.kind = KJ_OP_FLIP, .x = target, .controls = control, .ones = control};
                if (!KJ_PUSH(sharding->tasks, (kj_task_item){flip, target}))
                    return false;
                sharding->segments.items[sharding->segments.count - 1].task_count++;
            }
            contents[cell] = contents[home];
            contents[home] = home;
        }
    }
    return true;
}

static bool cut(sharder *c)
{
    kj_sharding *sharding = c->sharding;
    bool given = sharding->flags & KJ_GIVEN, ok = add_segment(c, 0);
    while (ok && c->backlog.next < c->backlog.tail) {
        size_t first = sharding->transfers.count;
        /* A birth waits only for room, so that is when the state is split. */
        uint32_t slots = kj_count_bits(c->global);
        if (c->backlog.tasks.items[c->backlog.next].item.kind == KJ_ITEM_BIRTH)
            slots += KJ_MIN(unused_slots(c), kj_count_bits(c->local) + 1 - c->backlog.most_flips);
        ok = move_to_slots(c, choose_global(c, slots)) && add_segment(c, first);
    }
    if (!ok || !(sharding->flags & KJ_KEEP))
        return ok;
    size_t first = sharding->transfers.count;
    return (given ? restore_slots(c) : move_to_slots(c, c->top)) &&
           (first == sharding->transfers.count || add_segment(c, first)) && (!given || restore_cells(c));
}

static void number_places(const sharder *c)
{
    kj_sharding *sharding = c->sharding;
    uint32_t cells = sharding->local_qubits;
    uint8_t numbers[KJ_MAX_ITEM_QUBITS] = {0};
    for (uint8_t bit = 0; bit < (uint8_t)sharding->ir->qubits; bit++)
        numbers[sharding->flags == KJ_KEEP ? c->places[bit] : bit] = bit;
    uint64_t lanes = kj_low_bits(KJ_LANE_CELLS);
    for (size_t i = 0; i < sharding->segments.count; i++) {
        kj_segment *segment = &sharding->segments.items[i];
        segment->present_before = kj_mask_move(segment->present_before, numbers) | lanes;
        segment->present_after = kj_mask_move(segment->present_after, numbers) | lanes;
        segment->used_slots = kj_mask_move(segment->used_slots << cells, numbers) >> cells;
        for (uint32_t qubit = 0; qubit < sharding->ir->qubits; qubit++)
            segment->places[qubit] = numbers[segment->places[qubit]];
    }
    for (size_t i = 0; i < sharding->transfers.count; i++) {
        kj_transfer *transfer = &sharding->transfers.items[i];
        transfer->present = kj_mask_move(transfer->present, numbers) | lanes;
        for (uint32_t j = 0; j < transfer->count; j++) {
            transfer->cells[j] = numbers[transfer->cells[j]];
            transfer->slots[j] = (uint8_t)(numbers[cells + transfer->slots[j]] - cells);
        }
    }
}

bool kj_shard(const kj_ir *ir, const kj_settings *settings, uint32_t flags, uint32_t local_qubits,
              kj_sharding *sharding)
{
    flags &= ~(uint32_t)KJ_PARTLY; /* every qubit must end in its place */
    *sharding = (kj_sharding){
        .ir = ir, .flags = flags, .local_qubits = local_qubits, .rank_bits = ir->qubits - local_qubits};
    /* The effort follows the cost of the exchange that it might save. */
    sharder c = {.sharding = sharding,
                 .window = local_qubits < 16 ? 128 : 4096,
                 .top = kj_low_bits(ir->qubits) & ~kj_low_bits(local_qubits)};
    if (flags & KJ_GIVEN) {
        c.local = c.taken_cells = kj_low_bits(local_qubits);
        c.global = c.top;
        c.used_slots = c.top >> local_qubits;
        for (uint8_t qubit = 0; qubit < (uint8_t)ir->qubits; qubit++)
            c.places[qubit] = qubit;
    }
    c.needs = kj_allocate(c.window, sizeof *c.needs);
    bool ok = c.needs && kj_list_tasks(sharding, settings, &c.backlog) && cut(&c);
    if (ok)
        number_places(&c);
    kj_free(c.backlog.tasks.items);
    kj_free(c.needs);
    return ok;
}

void kj_sharding_release(kj_sharding *sharding)
{
    kj_free(sharding->segments.items);
    kj_free(sharding->transfers.items);
    kj_free(sharding->tasks.items);
    *sharding = (kj_sharding){0};
}
