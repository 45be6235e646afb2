/* Orders the items so that qubits are born as late, and dropped as early, as they can be.
 * A qubit that nothing has flipped is 0 and takes no memory. The last birth matters most, since all that
 * follows it runs at full size, so births are chosen from the last: each time, the qubit on which least
 * depends. */
#include <stdlib.h>
#include <string.h>

#include "passes/schedule/planner.h"

static uint64_t move_bits(uint64_t mask, const uint8_t *places)
{
    uint64_t moved = 0;
    KJ_EACH_BIT (qubit, mask)
        moved |= kj_bit(places[qubit]);
    return moved;
}

static void move_item(kj_item *item, const uint8_t *places)
{
    uint64_t *masks[] = {&item->x, &item->z, &item->controls, &item->ones, &item->targets};
    for (size_t i = 0; i < KJ_LENGTH(masks); i++)
        *masks[i] = move_bits(*masks[i], places);
}

/* Returns false if the item does nothing, given that the qubits outside `touched` are 0. */
static bool use_zeros(kj_item *item, uint64_t *touched)
{
    if (item->ones & ~*touched || (item->kind == KJ_OP_DROP && !(item->x & *touched)))
        return false;
    *touched |= item->x | item->targets;
    item->controls &= *touched;
    item->z &= *touched;
    return true;
}

static int compare_flips(const void *a, const void *b)
{
    const kj_item *left = a, *right = b;
    return left->x != right->x ? (left->x > right->x ? 1 : -1)
                               : (left->op > right->op) - (left->op < right->op);
}

/* Terms that flip the same qubits share an action, so they are brought together. */
static void group_terms(kj_items *items)
{
    for (size_t first = 0, end; first < items->count; first = end) {
        kj_item *run = &items->items[first];
        for (end = first + 1; end < items->count && (run->kind == KJ_OP_EXPECT || run->kind == KJ_OP_ADD);
             end++)
            if (items->items[end].kind != run->kind || items->items[end].targets != run->targets)
                break;
        if (end - first > 2)
            qsort(run, end - first, sizeof *run, compare_flips);
    }
}

static uint64_t unborn_at_start(const kj_planner *p)
{
    return p->flags & KJ_GIVEN ? p->target.absent.before : kj_low_bits(p->ir->qubits);
}

static bool read_items(kj_planner *p, bool grows)
{
    const kj_ir *ir = p->ir;
    uint64_t touched = grows ? ~unborn_at_start(p) : UINT64_MAX;
    bool drops = !(p->flags & KJ_KEEP) && kj_is_enabled(p->settings, KJ_SWITCH_GROW);
    if (!KJ_RESERVE(p->items, ir->ops.count + 1))
        return false;
    for (size_t i = 0; i < ir->ops.count; i++) {
        kj_item item = kj_item_read(ir, i);
        if (item.kind == KJ_OP_DROP)
            item = (kj_item){.kind = KJ_OP_DROP, .x = item.targets};
        /* A block is multiplied out for one row, so rows in lanes take its ops one by one. */
        if ((item.kind == KJ_OP_DROP && !drops && !(item.x & p->target.absent.after)) ||
            (item.kind == KJ_OP_BLOCK && p->target.layout.rows_in_lanes))
            continue;
        i += item.kind == KJ_OP_BLOCK ? item.argument : 0;
        if (use_zeros(&item, &touched))
            p->items.items[p->items.count++] = item;
    }
    group_terms(&p->items);
    return true;
}

/* Items on one line commute as long as they act on it in the same way. */
typedef struct line {
    uint64_t earlier, current; /* the marks of the items before this run of one way, and of those in it */
    unsigned way;
} line;

enum { ANY_WAY = 4 };

static unsigned way_on(const kj_item *item, uint64_t bit)
{
    if (bit == KJ_ORDER_LINE)
        return item->kind == KJ_OP_ADD ? 1 : 2;
    if (item->targets & bit || item->kind == KJ_OP_DROP)
        return ANY_WAY;
    return (item->x & bit ? 1U : 0) | ((item->z | item->controls) & bit ? 2U : 0);
}

/* For each item, the births that must precede it or, `backward`, the drops that must follow it. */
static void trace(const kj_items *items, bool backward, uint64_t *marks)
{
    line lines[64] = {0};
    for (size_t step = 0; step < items->count; step++) {
        size_t i = backward ? items->count - 1 - step : step;
        const kj_item *item = &items->items[i];
        bool ordered = item->kind == KJ_OP_EXPECT || item->kind == KJ_OP_ADD;
        uint64_t used = kj_item_qubits(item) | (ordered ? KJ_ORDER_LINE : 0);
        marks[i] = !backward ? item->x | item->targets : item->kind == KJ_OP_DROP ? item->x : 0;
        KJ_EACH_BIT (index, used) {
            line *l = &lines[index];
            unsigned way = way_on(item, kj_bit(index));
            if (way != l->way || way == ANY_WAY)
                *l = (line){l->earlier | l->current, 0, way};
            marks[i] |= l->earlier;
        }
        KJ_EACH_BIT (index, used)
            lines[index].current |= marks[i];
    }
}

/* Takes the candidate that marks least, with its items, again and again. An item's turn is that of the first
 * qubit to take it, or the number of candidates. Returns that number. */
static uint32_t peel(const kj_items *items, const uint64_t *marks, uint64_t candidates, uint8_t *order,
                     uint8_t *turns)
{
    uint32_t count = kj_count_bits(candidates);
    uint64_t weights[64] = {0};
    for (size_t i = 0; i < items->count; i++)
        turns[i] = (uint8_t)(marks[i] && (marks[i] & candidates) == candidates ? 0 : count);
    for (uint32_t turn = 0; turn < count; turn++) {
        memset(weights, 0, sizeof weights);
        for (size_t i = 0; i < items->count; i++) {
            const kj_item *item = &items->items[i];
            uint64_t weight = item->kind == KJ_OP_BLOCK                               ? 16
                              : item->kind == KJ_OP_FLIP || kj_item_is_diagonal(item) ? 1
                                                                                      : 3;
            KJ_EACH_BIT (qubit, turns[i] == count ? marks[i] & candidates : 0)
                weights[qubit] += weight;
        }
        uint64_t best = kj_lowest(candidates);
        KJ_EACH_BIT (qubit, candidates)
            best = weights[qubit] <= weights[best] ? qubit : best;
        order[turn] = (uint8_t)best;
        candidates &= ~kj_bit(best);
        for (size_t i = 0; i < items->count; i++)
            turns[i] = turns[i] == count && marks[i] >> best & 1 ? (uint8_t)turn : turns[i];
    }
    return count;
}

typedef struct ordering {
    uint64_t *marks;
    uint8_t *birth_turns, *drop_turns;
    uint8_t births[64], drops[64]; /* the last born first; the first dropped first */
    uint32_t birth_count, drop_count;
} ordering;

/* A counting sort, by the birth that an item waits for, then by the drop that waits for it. */
static bool sort_items(kj_planner *p, const ordering *o)
{
    size_t width = (size_t)o->drop_count + 1, buckets = (o->birth_count + 1) * width, count = p->items.count;
    size_t *starts = kj_allocate(buckets + 1, sizeof *starts);
    kj_items sorted = {0};
    if (!starts || !KJ_RESERVE(sorted, count + o->birth_count + 1)) {
        kj_free(starts);
        return false;
    }
    for (size_t i = 0; i < count; i++)
        starts[(o->birth_count - o->birth_turns[i]) * width + o->drop_turns[i] + 1]++;
    for (size_t bucket = 1; bucket <= buckets; bucket++) {
        starts[bucket] += starts[bucket - 1];
        if (bucket % width == 0 && bucket < buckets)
            sorted.items[starts[bucket]++] =
                (kj_item){.kind = KJ_ITEM_BIRTH, .x = kj_bit(o->births[o->birth_count - bucket / width])};
    }
    sorted.count = starts[buckets];
    for (size_t i = 0; i < count; i++)
        sorted.items[starts[(o->birth_count - o->birth_turns[i]) * width + o->drop_turns[i]]++] =
            p->items.items[i];
    kj_free(starts);
    kj_free(p->items.items);
    p->items = sorted;
    return true;
}

/* If nobody sees the state, the first born take the lowest bits, and a young state is contiguous. */
static void place_qubits(kj_planner *p, const ordering *o)
{
    uint32_t shift = p->target.layout.rows_in_lanes ? p->target.layout.lane_bits : 0, used = p->ir->qubits;
    for (uint32_t qubit = 0; qubit < p->ir->qubits; qubit++)
        p->positions[qubit] = (uint8_t)(qubit + shift);
    if (!p->flags) {
        used = o->birth_count;
        for (uint32_t turn = 0; turn < used; turn++)
            p->positions[o->births[turn]] = (uint8_t)(used - 1 - turn + shift);
    }
    p->plan->state_qubits = KJ_MAX(used + shift, p->target.layout.lane_bits);
    p->live = p->flags & KJ_GIVEN ? kj_low_bits(p->plan->state_qubits) & ~unborn_at_start(p) : p->lanes;
    size_t kept = 0;
    for (size_t i = 0; i < p->items.count; i++) {
        kj_item item = p->items.items[i];
        if (shift || !p->flags)
            move_item(&item, p->positions);
        if ((item.kind != KJ_ITEM_BIRTH && item.kind != KJ_OP_DROP) || !(item.x & p->lanes))
            p->items.items[kept++] = item;
    }
    p->items.count = kept;
}

static void choose_turns(kj_planner *p, ordering *o, bool grows)
{
    uint64_t unborn = unborn_at_start(p), flipped = 0, dropped = 0;
    for (size_t i = 0; i < p->items.count; i++) {
        const kj_item *item = &p->items.items[i];
        flipped |= item->x | item->targets;
        dropped |= item->kind == KJ_OP_DROP ? item->x : 0;
        o->marks[i] = unborn;
    }
    unborn &= flipped | ~p->target.absent.after;
    if (grows && !p->flags)
        unborn &= flipped;
    else if (p->flags && !p->target.layout.rows_in_lanes)
        unborn &= ~p->lanes;
    if (grows)
        trace(&p->items, false, o->marks);
    o->birth_count = peel(&p->items, o->marks, unborn, o->births, o->birth_turns);
    if (dropped) {
        trace(&p->items, true, o->marks);
        o->drop_count = peel(&p->items, o->marks, dropped, o->drops, o->drop_turns);
    }
}

bool kj_order_items(kj_planner *p)
{
    bool grows = unborn_at_start(p) && kj_is_enabled(p->settings, KJ_SWITCH_GROW);
    if (!read_items(p, grows))
        return false;
    size_t count = p->items.count;
    ordering o = {.marks = kj_allocate(count, sizeof *o.marks + 2)};
    if (!o.marks)
        return false;
    o.birth_turns = (uint8_t *)(o.marks + count);
    o.drop_turns = o.birth_turns + count;
    choose_turns(p, &o, grows);
    bool ok = sort_items(p, &o);
    if (ok)
        place_qubits(p, &o);
    kj_free(o.marks);
    return ok;
}
