/* Cuts each string at the borders of the pieces. Then, for each piece, either one run measures all the cuts
 * that fall in it, or each cut is measured in its own light cone.
 *
 * With pieces {q0, q1} and {q2, q3}, the strings X0 Z2 and X0 Y3 have three cuts: X0, Z2 and Y3. If the cones
 * of Z2 and Y3 are cheaper than their piece, there are three regions, each with one factor, and the strings
 * are the products {X0, Z2} and {X0, Y3}.
 *
 * Guarantees: the search in a piece stops once the cones cost half as much as the piece, and its own work is
 *             counted in that, so it never costs more than a part of one run. */
#include "passes/reduce/factors.h"

#include <math.h>
#include <stdlib.h>

#include "support/bits.h"

/* No machine holds a wider state, so a search need not learn by how much a cone exceeds it. */
enum { MAX_CONE_WIDTH = 48 };

void kj_factoring_release(kj_factoring *factoring)
{
    kj_regions_release(&factoring->regions);
    kj_free(factoring->cones.items);
    kj_table_release(&factoring->factors);
    kj_lists_release(&factoring->products);
    *factoring = (kj_factoring){0};
}

typedef struct placed {
    uint32_t region, position;
} placed;

/* Cuts strings where the finder's last regions part. */
typedef struct string_cutter {
    kj_finder *finder;
    KJ_ARRAY(placed) order;
    KJ_ARRAY(uint32_t) key;
} string_cutter;

static int compare_places(const void *a, const void *b)
{
    const placed *left = a, *right = b;
    if (left->region != right->region)
        return left->region < right->region ? -1 : 1;
    return left->position < right->position ? -1 : 1;
}

/* Adds each cut to `cuts` as a factor, and their numbers to `lists` as one list. `numbers`, unless NULL,
 * renumbers the regions. */
static bool cut(string_cutter *c, const kj_operand *operands, size_t count, const uint32_t *numbers,
                kj_table *cuts, kj_lists *lists)
{
    placed *order = KJ_RESERVE(c->order, count + 1) ? c->order.items : NULL;
    if (!order || !KJ_RESERVE(c->key, count + 1))
        return false;
    for (uint32_t i = 0; i < count; i++)
        order[i] = (placed){kj_finder_region(c->finder, kj_qubit_of(operands[i])), i};
    qsort(order, count, sizeof *order, compare_places);
    for (size_t i = 0; i < count;) {
        uint32_t region = order[i].region, *key = c->key.items;
        size_t length = 1;
        for (*key = numbers ? numbers[region] : region; i < count && order[i].region == region; i++)
            key[length++] = operands[order[i].position];
        uint32_t number = kj_table_add(cuts, key, length * sizeof *key);
        if (number == KJ_NOT_FOUND || !KJ_PUSH(lists->items, number))
            return false;
    }
    return kj_lists_close(lists);
}

static bool copy_region(kj_regions *to, const kj_regions *from, const kj_region *region)
{
    return KJ_PUSH(to->list, (kj_region){to->words.count, region->width, region->op_count}) &&
           KJ_APPEND(to->words, kj_region_qubits(from, region), (size_t)region->width + region->op_count);
}

/* The cones of one piece's cuts, until they are accepted. `result` has a product for each cut. */
typedef struct trial {
    kj_factoring result;
    kj_table distinct;
    kj_regions found;
    KJ_ARRAY(uint32_t) numbers;
    kj_cone_limits limits;
} trial;

static bool try_cone(trial *t, string_cutter *c, const kj_operand *operands, size_t count)
{
    t->found.list.count = t->found.words.count = t->numbers.count = 0;
    if (!kj_find_cone(c->finder, operands, (uint32_t)count, &t->limits, &t->found))
        return false;
    if (t->limits.exceeded)
        return true;
    for (size_t i = 0; i < t->found.list.count; i++) {
        const kj_region *region = &t->found.list.items[i];
        c->key.count = 0;
        if (!KJ_PUSH(c->key, region->width) ||
            !KJ_APPEND(c->key, kj_region_qubits(&t->found, region), (size_t)region->width + region->op_count))
            return false;
        uint32_t number = kj_table_add(&t->distinct, c->key.items, c->key.count * sizeof *c->key.items);
        bool is_new = number == t->result.regions.list.count;
        if (number == KJ_NOT_FOUND || !KJ_PUSH(t->numbers, number) ||
            (is_new && !copy_region(&t->result.regions, &t->found, region)))
            return false;
        t->limits.budget -= kj_region_cost(region->width, is_new ? region->op_count : 0);
    }
    t->limits.exceeded = t->limits.budget < 0;
    return cut(c, operands, count, t->numbers.items, &t->result.factors, &t->result.products);
}

typedef struct splitter {
    string_cutter cutter;
    kj_factor_options options;
    const kj_regions *pieces;
    kj_table cuts;
    kj_lists strings, by_piece; /* the cuts of each */
    kj_lists factors;           /* of each cut, in the order of `by_piece` */
    kj_factoring *factoring;
} splitter;

const kj_operand *kj_factor_operands(const kj_table *factors, uint32_t number, size_t *count)
{
    const uint32_t *key = kj_table_key(factors, number, count);
    *count = *count / sizeof *key - 1;
    return key + 1;
}

/* Copies a factor, with another number for its region, and lists it for the current cut. */
static bool add_factor(splitter *s, const kj_table *table, uint32_t number, uint32_t region)
{
    size_t count;
    const kj_operand *operands = kj_factor_operands(table, number, &count);
    string_cutter *c = &s->cutter;
    c->key.count = 0;
    if (!KJ_PUSH(c->key, region) || !KJ_APPEND(c->key, operands, count))
        return false;
    uint32_t made = kj_table_add(&s->factoring->factors, c->key.items, c->key.count * sizeof *c->key.items);
    return made != KJ_NOT_FOUND && KJ_PUSH(s->factors.items, made);
}

static bool accept_cones(splitter *s, const kj_factoring *cones)
{
    kj_factoring *all = s->factoring;
    uint32_t first = (uint32_t)all->regions.list.count;
    bool ok = true;
    for (size_t i = 0; ok && i < cones->regions.list.count; i++)
        ok = copy_region(&all->regions, &cones->regions, &cones->regions.list.items[i]) &&
             KJ_PUSH(all->cones, true);
    for (size_t i = 0, count, bytes; ok && i < cones->products.ends.count; i++) {
        const uint32_t *factors = kj_list_at(&cones->products, i, &count);
        for (size_t j = 0; ok && j < count; j++)
            ok = add_factor(s, &cones->factors, factors[j],
                            first + *(const uint32_t *)kj_table_key(&cones->factors, factors[j], &bytes));
        ok = ok && kj_lists_close(&s->factors);
    }
    return ok;
}

static bool accept_piece(splitter *s, const kj_region *piece, const uint32_t *cuts, size_t count)
{
    kj_factoring *all = s->factoring;
    uint32_t region = (uint32_t)all->regions.list.count;
    bool ok = copy_region(&all->regions, s->pieces, piece) && KJ_PUSH(all->cones, false);
    for (size_t i = 0; ok && i < count; i++)
        ok = add_factor(s, &s->cuts, cuts[i], region) && kj_lists_close(&s->factors);
    return ok;
}

static bool factor_piece(splitter *s, size_t index)
{
    size_t count;
    const uint32_t *cuts = kj_list_at(&s->by_piece, index, &count);
    const kj_region *piece = &s->pieces->list.items[index];
    if (!count)
        return true;
    trial t = {.limits = {MAX_CONE_WIDTH, INFINITY, !s->options.cones || piece->width == 1}};
    if (piece->width > s->options.fit)
        t.limits.width = KJ_MIN(MAX_CONE_WIDTH, piece->width - 1);
    else if (s->options.weighs)
        t.limits.budget = kj_region_cost(piece->width, (double)piece->op_count + (double)count) / 2;
    bool ok = true;
    for (size_t i = 0, length; ok && !t.limits.exceeded && i < count; i++) {
        const kj_operand *operands = kj_factor_operands(&s->cuts, cuts[i], &length);
        ok = try_cone(&t, &s->cutter, operands, length);
    }
    ok = ok && (t.limits.exceeded ? accept_piece(s, piece, cuts, count) : accept_cones(s, &t.result));
    kj_factoring_release(&t.result);
    kj_table_release(&t.distinct);
    kj_regions_release(&t.found);
    kj_free(t.numbers.items);
    return ok;
}

/* `places` is room for a word for each cut. */
static bool factor_cuts(splitter *s, uint32_t *places)
{
    size_t cuts = s->cuts.ends.count, bytes;
    for (uint32_t i = 0; i < cuts; i++)
        places[i] = *(const uint32_t *)kj_table_key(&s->cuts, i, &bytes);
    bool ok = kj_lists_group(&s->by_piece, places, cuts, s->pieces->list.count);
    for (size_t i = 0; ok && i < s->pieces->list.count; i++)
        ok = factor_piece(s, i);
    for (uint32_t i = 0; ok && i < cuts; i++)
        places[s->by_piece.items.items[i]] = i;
    kj_lists *products = &s->factoring->products;
    for (size_t i = 0, count, length; ok && i < s->strings.ends.count; i++) {
        const uint32_t *own = kj_list_at(&s->strings, i, &count);
        for (size_t j = 0; ok && j < count; j++) {
            const uint32_t *factors = kj_list_at(&s->factors, places[own[j]], &length);
            ok = KJ_APPEND(products->items, factors, length);
        }
        ok = ok && kj_lists_close(products);
    }
    return ok;
}

bool kj_factor_strings(kj_finder *finder, const kj_regions *pieces, const kj_lists *strings,
                       kj_factor_options options, kj_factoring *factoring)
{
    splitter s = {.cutter = {.finder = finder}, .options = options, .pieces = pieces, .factoring = factoring};
    bool ok = true;
    for (uint32_t i = 0; ok && i < strings->ends.count; i++) {
        size_t count;
        const kj_operand *operands = kj_list_at(strings, i, &count);
        ok = cut(&s.cutter, operands, count, NULL, &s.cuts, &s.strings);
    }
    uint32_t *places = kj_allocate(s.cuts.ends.count, sizeof *places);
    ok = ok && places && factor_cuts(&s, places);
    kj_free(places);
    kj_free(s.cutter.order.items);
    kj_free(s.cutter.key.items);
    kj_table_release(&s.cuts);
    kj_lists_release(&s.strings);
    kj_lists_release(&s.by_piece);
    kj_lists_release(&s.factors);
    return ok;
}
