/* Orders the items so that qubits are born as late, and dropped as early, as they can be: it shortens their
 * live ranges. A qubit that nothing has flipped is 0 and takes no memory, so each birth doubles the cost of
 * all that follows it, and each drop halves it.
 *
 * The last birth matters most, so births are chosen from the last: each time, the qubit on which the least
 * work depends, among the items that are not yet placed.
 *
 *     item         ry q0   ry q1   ry q2   cx q0 q1   ry q1
 *     depends on   q0      q1      q2      q0 q1      q0 q1
 *
 * Only one item depends on q2, so that is born last. The order becomes
 *
 *     birth q0; ry q0; birth q1; ry q1; cx q0 q1; ry q1; birth q2; ry q2
 *
 * and all but the last item run on half of the state or less. Drops are chosen in the same way, from the
 * first. */
#include <stdlib.h>

#include "passes/schedule/planner.h"

/* What the items so far have done. A MAP needs its selectors in memory, but leaves them 0. */
typedef struct qubit_uses {
    uint64_t needed, flipped;
} qubit_uses;

/* Returns false if the item does nothing, given that a qubit is 0 until it is flipped. So whatever still
 * reads a qubit follows a flip of it, and thus its birth. The frame relies on that: a cx from an unborn qubit
 * would change the vector by which it is born. */
static bool use_zeros(kj_item *item, qubit_uses *uses)
{
    if (item->ones & ~uses->flipped || (item->kind == KJ_OP_DROP && !(item->x & uses->needed)))
        return false;
    uses->needed |= kj_item_needs(item);
    uses->flipped |= item->x | item->targets;
    item->controls &= uses->flipped;
    item->z &= uses->flipped;
    return true;
}

static int compare_flips(const void *a, const void *b)
{
    const kj_item *left = a, *right = b;
    if (left->x != right->x)
        return left->x > right->x ? 1 : -1;
    return (left->op > right->op) - (left->op < right->op);
}

/* Terms that flip the same qubits share an action, so they are brought together. */
static void group_terms(kj_items *items)
{
    for (size_t first = 0, end; first < items->count; first = end) {
        kj_item *run = &items->items[first];
        end = first + 1;
        while (kj_item_is_term(run) && end < items->count && items->items[end].kind == run->kind &&
               items->items[end].targets == run->targets)
            end++;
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
    uint64_t given = grows ? ~unborn_at_start(p) : UINT64_MAX;
    qubit_uses uses = {given, given};
    bool drops =
        (!(p->flags & KJ_KEEP) || p->flags & KJ_PARTLY) && kj_is_enabled(p->settings, KJ_SWITCH_GROW);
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
        p->items.items[p->items.count++] = item;
    }
    if (kj_is_enabled(p->settings, KJ_SWITCH_CANCEL))
        kj_fold_negations(&p->items);
    size_t kept = 0;
    for (size_t i = 0; i < p->items.count; i++)
        if (use_zeros(&p->items.items[i], &uses))
            p->items.items[kept++] = p->items.items[i];
    p->items.count = kept;
    group_terms(&p->items);
    return true;
}

/* A qubit, or KJ_ORDER_LINE. Items in a row that have the same axis on it commute there. */
typedef struct line {
    unsigned axis;
    uint64_t current, earlier; /* what the latest such row depends on, and what the items before it do */
} line;

enum { NO_AXIS = 4 };

static unsigned axis_on(const kj_item *item, uint64_t bit)
{
    if (item->targets & bit || item->kind == KJ_OP_DROP)
        return NO_AXIS;
    return (kj_item_flips(item) & bit ? 1U : 0) | (kj_item_reads(item) & bit ? 2U : 0);
}

/* A dataflow pass. For each item, it finds the qubits whose births must precede it or, `backward`, whose
 * drops must follow it. */
static void find_dependences(const kj_items *items, bool backward, uint64_t *depends)
{
    line lines[64] = {0};
    for (size_t step = 0; step < items->count; step++) {
        size_t i = backward ? items->count - 1 - step : step;
        const kj_item *item = &items->items[i];
        if (backward)
            depends[i] = item->kind == KJ_OP_DROP ? item->x : 0;
        else
            depends[i] = kj_item_needs(item);
        uint64_t used = kj_item_flips(item) | kj_item_reads(item);
        KJ_EACH_BIT (index, used) {
            line *l = &lines[index];
            unsigned axis = axis_on(item, kj_bit(index));
            if (axis != l->axis || axis == NO_AXIS)
                *l = (line){axis, 0, l->earlier | l->current};
            depends[i] |= l->earlier;
        }
        KJ_EACH_BIT (index, used)
            lines[index].current |= depends[i];
    }
}

static unsigned work_of(const kj_item *item)
{
    if (item->kind == KJ_OP_BLOCK)
        return 16;
    if (item->kind == KJ_OP_MAP)
        return 2U << kj_count_bits(item->targets);
    return item->kind == KJ_OP_FLIP || kj_item_is_diagonal(item) ? 1 : 3;
}

/* Births are ranked from the last, and drops from the first: rank 0 is next to the state at its full size. */
typedef struct ranking {
    uint32_t count;
    uint8_t qubits[64];  /* by rank */
    uint8_t *item_ranks; /* the lowest of a qubit that the item depends on, or `count` if there is none */
} ranking;

/* A greedy ranking. The next rank goes to the qubit on which the least unranked work depends, and to that
 * work. */
static void rank_qubits(const kj_items *items, const uint64_t *depends, uint64_t qubits, ranking *r)
{
    uint8_t *ranks = r->item_ranks, unranked = (uint8_t)kj_count_bits(qubits);
    r->count = unranked;
    /* An item that depends on every qubit has rank 0 whichever is chosen. Most items of a deep circuit do. */
    for (size_t i = 0; i < items->count; i++)
        ranks[i] = (depends[i] & qubits) == qubits ? 0 : unranked;
    for (uint8_t rank = 0; rank < unranked; rank++) {
        uint64_t work[64] = {0};
        for (size_t i = 0; i < items->count; i++)
            if (ranks[i] == unranked)
                KJ_EACH_BIT (qubit, depends[i] & qubits)
                    work[qubit] += work_of(&items->items[i]);
        uint64_t best = kj_lowest(qubits);
        KJ_EACH_BIT (qubit, qubits)
            if (work[qubit] <= work[best])
                best = qubit;
        r->qubits[rank] = (uint8_t)best;
        qubits &= ~kj_bit(best);
        for (size_t i = 0; i < items->count; i++)
            if (ranks[i] == unranked && depends[i] & kj_bit(best))
                ranks[i] = rank;
    }
}

/* Items sort by how many births they follow, and then by how many drops. */
static size_t bucket_of(const ranking *births, const ranking *drops, size_t item)
{
    size_t born = births->count - births->item_ranks[item];
    return born * (drops->count + 1) + drops->item_ranks[item];
}

/* A stable counting sort, which also inserts the births. */
static bool sort_items(kj_planner *p, const ranking *births, const ranking *drops)
{
    size_t count = p->items.count;
    size_t *places = kj_allocate((size_t)(births->count + 1) * (drops->count + 1), sizeof *places);
    kj_items sorted = {0};
    if (!places || !KJ_RESERVE(sorted, count + births->count + 1)) {
        kj_free(places);
        return false;
    }
    for (size_t i = 0; i < count; i++)
        places[bucket_of(births, drops, i)]++;
    size_t *bucket = places;
    for (uint32_t born = 0; born <= births->count; born++) {
        if (born) {
            uint64_t qubit = kj_bit(births->qubits[births->count - born]);
            sorted.items[sorted.count++] = (kj_item){.kind = KJ_ITEM_BIRTH, .x = qubit};
        }
        for (uint32_t dropped = 0; dropped <= drops->count; dropped++) {
            size_t size = *bucket;
            *bucket++ = sorted.count;
            sorted.count += size;
        }
    }
    for (size_t i = 0; i < count; i++)
        sorted.items[places[bucket_of(births, drops, i)]++] = p->items.items[i];
    kj_free(places);
    kj_free(p->items.items);
    p->items = sorted;
    return true;
}

/* If nobody sees the state, the first born take the lowest bits, and a young state is contiguous. */
static void place_qubits(kj_planner *p, const ranking *births)
{
    uint32_t shift = p->target.layout.rows_in_lanes ? p->target.layout.lane_bits : 0, used = p->ir->qubits;
    for (uint32_t qubit = 0; qubit < p->ir->qubits; qubit++)
        p->positions[qubit] = (uint8_t)(qubit + shift);
    if (!p->flags) {
        used = births->count;
        for (uint32_t rank = 0; rank < used; rank++)
            p->positions[births->qubits[rank]] = (uint8_t)(used - 1 - rank + shift);
    }
    p->plan->state_qubits = KJ_MAX(used + shift, p->target.layout.lane_bits);
    p->live = p->flags & KJ_GIVEN ? kj_low_bits(p->plan->state_qubits) & ~unborn_at_start(p) : p->lanes;
    size_t kept = 0;
    for (size_t i = 0; i < p->items.count; i++) {
        kj_item item = p->items.items[i];
        if (shift || !p->flags)
            kj_item_move(&item, p->positions);
        /* A lane is always in memory. */
        if (!kj_item_resizes(&item) || !(item.x & p->lanes))
            p->items.items[kept++] = item;
    }
    p->items.count = kept;
}

/* The qubits that need a birth. One that stays 0 needs none, unless the state that is left must have it. */
static uint64_t qubits_to_bear(const kj_planner *p, uint64_t flipped, bool grows)
{
    uint64_t unborn = unborn_at_start(p) & (flipped | ~p->target.absent.after);
    if (grows && !p->flags)
        return unborn & flipped;
    return p->flags && !p->target.layout.rows_in_lanes ? unborn & ~p->lanes : unborn;
}

bool kj_order_items(kj_planner *p)
{
    bool grows = unborn_at_start(p) && kj_is_enabled(p->settings, KJ_SWITCH_GROW);
    if (!read_items(p, grows))
        return false;
    size_t count = p->items.count;
    uint64_t *depends = kj_allocate(count, sizeof *depends + 2), flipped = 0, dropped = 0;
    if (!depends)
        return false;
    ranking births = {.item_ranks = (uint8_t *)(depends + count)};
    ranking drops = {.item_ranks = births.item_ranks + count};
    for (size_t i = 0; i < count; i++) {
        const kj_item *item = &p->items.items[i];
        flipped |= kj_item_needs(item);
        dropped |= item->kind == KJ_OP_DROP ? item->x : 0;
        depends[i] = UINT64_MAX; /* unless the state grows, every birth comes first */
    }
    if (grows)
        find_dependences(&p->items, false, depends);
    rank_qubits(&p->items, depends, qubits_to_bear(p, flipped, grows), &births);
    if (dropped) {
        find_dependences(&p->items, true, depends);
        rank_qubits(&p->items, depends, dropped, &drops);
    }
    bool ok = sort_items(p, &births, &drops);
    if (ok)
        place_qubits(p, &births);
    kj_free(depends);
    return ok;
}
