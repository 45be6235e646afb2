/* Merges rotations about one axis, and cancels pairs of flips, across the ops that commute with them.
 * A merged angle stays an expression. Each op is looked at once, so the pass ends. */
#include <string.h>

#include "passes/optimize/each.h"

static bool has_angle(const kj_item *item)
{
    return item->kind == KJ_OP_PHASE || item->kind == KJ_OP_ROTATION;
}

/* Whether the item does nothing, once any global phase in it has been recorded. */
static bool vanishes(kj_rewrite *rewrite, kj_item *item)
{
    if (!has_angle(item) || !kj_angle_is_multiple(rewrite->ir, item->argument, KJ_TURN))
        return false;
    if (item->kind == KJ_OP_PHASE || kj_angle_is_multiple(rewrite->ir, item->argument, KJ_TWO_TURNS))
        return true;
    if (!item->controls)
        rewrite->phase_eighths = (rewrite->phase_eighths + KJ_HALF_TURN) % KJ_TURN;
    return !item->controls;
}

static bool same_axis(const kj_item *a, const kj_item *b)
{
    return a->kind == b->kind && a->x == b->x && a->z == b->z && a->controls == b->controls &&
           a->ones == b->ones;
}

static kj_item *find_partner(kj_rewrite *rewrite, size_t count, const kj_item *item)
{
    kj_item *items = rewrite->items.items, view = kj_item_as_rotation(item);
    size_t stop = count - KJ_MIN(count, kj_search_window(rewrite->ir));
    uint64_t qubits = kj_item_qubits(item);
    for (size_t i = count; i-- > stop;) {
        if (!(kj_item_qubits(&items[i]) & qubits))
            continue;
        kj_item other = kj_item_as_rotation(&items[i]);
        if (same_axis(&view, &other))
            return &items[i];
        if (!kj_items_commute(&view, &other))
            break;
    }
    return NULL;
}

/* Returns whether nothing is left of the two. */
static bool merge(kj_rewrite *rewrite, kj_item *partner, kj_item item)
{
    if (item.kind == KJ_OP_FLIP)
        return true;
    if (partner->kind != item.kind) {
        kj_rewrite_to_rotation(rewrite, partner);
        kj_rewrite_to_rotation(rewrite, &item);
    }
    partner->argument =
        kj_rewrite_check(rewrite, kj_angle_sum(rewrite->ir, partner->argument, item.argument));
    return vanishes(rewrite, partner);
}

static void cancel(kj_rewrite *rewrite)
{
    kj_item *items = rewrite->items.items;
    size_t kept = 0;
    for (size_t i = 0; i < rewrite->items.count; i++) {
        kj_item item = items[i];
        if (vanishes(rewrite, &item))
            continue;
        kj_item *partner =
            has_angle(&item) || item.kind == KJ_OP_FLIP ? find_partner(rewrite, kept, &item) : NULL;
        if (!partner)
            items[kept++] = item;
        else if (merge(rewrite, partner, item))
            memmove(partner, partner + 1, (size_t)(items + --kept - partner) * sizeof *items);
    }
    rewrite->items.count = kept;
}

bool kj_cancel(kj_ir *ir, uint32_t flags)
{
    (void)flags;
    return kj_rewrite_with(ir, cancel);
}
