/* Tiling: chooses a stage's tile, and takes the items that are ready on it.
 *
 * A tile is the amplitudes whose indices differ by the vectors of a subspace. An item fits if what it flips
 * is in that subspace, and is ready if it commutes with every earlier item that was passed over. So a Pauli
 * rotation of any width takes one dimension, and controls and signs take none. With two dimensions to spare:
 *
 *     rotation X4 X5 X6     taken: it adds the vector {4, 5, 6}
 *     flip q9=1 X7          taken: it adds {7}, and only reads qubit 9
 *     rotation X8           passed over, as the tile is full
 *     rotation Z7 Z8        fits, but is not ready: it reads the qubit that the one before flips
 *     rotation Z9           taken
 *
 * The tile grows greedily, by whichever waiting item frees the most work for each dimension that it adds. On
 * a large state the search is repeated with seeded noise, and the best tile is kept. */
#include <string.h>

#include "passes/schedule/planner.h"
#include "support/hash.h"

enum { MAX_CANDIDATES = 24, MAX_RESTARTS = 16 };

static uint64_t span_reduce(const kj_subspace *span, uint64_t vector)
{
    vector &= ~span->units;
    for (uint32_t i = 0; vector && i < span->mixed_count; i++)
        vector ^= vector >> kj_highest(span->mixed[i]) & 1 ? span->mixed[i] : 0;
    return vector;
}

static void span_add(kj_subspace *span, uint64_t vector)
{
    vector = span_reduce(span, vector);
    if (!vector)
        return;
    uint32_t kept = 0, pivot = kj_highest(vector);
    span->count++;
    span->mixed[span->mixed_count++] = vector;
    for (uint32_t i = 0; i < span->mixed_count; i++) {
        uint64_t other = span->mixed[i];
        other ^= other != vector && other >> pivot & 1 ? vector : 0;
        if (other & (other - 1))
            span->mixed[kept++] = other;
        else
            span->units |= other;
    }
    span->mixed_count = kept;
}

/* An ADD flips its target together with its string; a matrix flips each target alone. */
static uint64_t joint_flip(const kj_item *item)
{
    return item->kind == KJ_OP_ADD ? item->x | item->targets : item->x;
}

static uint64_t lone_flips(const kj_item *item)
{
    return item->kind == KJ_OP_ADD ? 0 : item->targets;
}

static bool fits(const kj_subspace *span, const kj_item *item)
{
    return !(lone_flips(item) & ~span->units) && !span_reduce(span, joint_flip(item)) && !kj_is_wide(item);
}

static void extend(kj_subspace *span, const kj_item *item)
{
    span_add(span, joint_flip(item));
    KJ_EACH_BIT (qubit, lone_flips(item))
        span_add(span, kj_bit(qubit));
}

/* What the items that were passed over forbid. Terms do not hinder terms of their own kind. */
typedef struct hindrance {
    uint64_t flips[3], reads[3]; /* by family */
    uint64_t add_targets;
} hindrance;

enum { UNITARY, EXPECTATION, ADDITION };

static unsigned family_of(const kj_item *item)
{
    return item->kind == KJ_OP_EXPECT ? EXPECTATION : item->kind == KJ_OP_ADD ? ADDITION : UNITARY;
}

static bool is_hindered(const hindrance *h, const kj_item *item)
{
    uint64_t flips = h->flips[UNITARY], reads = h->reads[UNITARY];
    if (item->kind != KJ_OP_EXPECT) {
        flips |= h->flips[EXPECTATION];
        reads |= h->reads[EXPECTATION];
    }
    if (item->kind != KJ_OP_ADD || h->add_targets != item->targets) {
        flips |= h->flips[ADDITION];
        reads |= h->reads[ADDITION];
    }
    return (kj_item_flips(item) & reads) | (kj_item_reads(item) & flips);
}

static void hinder(hindrance *h, const kj_item *item)
{
    h->flips[family_of(item)] |= kj_item_flips(item);
    h->reads[family_of(item)] |= kj_item_reads(item);
    h->add_targets |= item->kind == KJ_OP_ADD ? item->targets : 0;
}

typedef struct scan {
    uint64_t wanted; /* it stops when nothing more can happen to these qubits */
    size_t most_taken, most_passed;
    bool *took; /* if not NULL, gets a flag for each item examined */
    size_t examined;
    const kj_item *candidates[MAX_CANDIDATES]; /* ready, but outside the tile */
    uint32_t candidate_count;
} scan;

/* Returns the work in the items that could be taken. Births and drops happen only once all before them has.
 */
static uint32_t run_scan(const kj_planner *p, const kj_subspace *span, scan *s)
{
    const kj_item *items = p->items.items + p->next_item;
    size_t count = p->items.count - p->next_item, taken = 0, i = 0;
    hindrance h = {0};
    uint32_t work = 0;
    s->candidate_count = 0;
    for (; i < count && taken < s->most_taken && i - taken < s->most_passed; i++) {
        const kj_item *item = &items[i];
        bool resizes = kj_item_resizes(item);
        if (i > taken && (resizes || !(s->wanted & ~(h.flips[UNITARY] & h.reads[UNITARY]))))
            break;
        bool ready = i == taken || !is_hindered(&h, item), takes = ready && fits(span, item);
        if (s->took)
            s->took[i] = takes;
        if (takes) {
            taken++;
            if (item->kind == KJ_OP_BLOCK)
                work += 16;
            else
                work += kj_item_is_diagonal(item) ? 1 : 4;
            continue;
        }
        uint32_t last = s->candidate_count;
        if (ready && !kj_is_wide(item) && last < MAX_CANDIDATES &&
            !(last && kj_item_flips(s->candidates[last - 1]) == kj_item_flips(item)))
            s->candidates[s->candidate_count++] = item;
        hinder(&h, item);
        if (resizes) {
            i++;
            break;
        }
    }
    s->examined = i;
    return work;
}

static uint64_t span_qubits(const kj_subspace *span)
{
    uint64_t qubits = span->units;
    for (uint32_t i = 0; i < span->mixed_count; i++)
        qubits |= span->mixed[i];
    return qubits;
}

/* Attempts after the first weigh the candidates with seeded noise. */
static uint32_t grow_tile(const kj_planner *p, const scan *limits, uint32_t attempt, kj_subspace *span)
{
    for (uint64_t draws = (uint64_t)attempt << 32;;) {
        scan front = *limits, trial = *limits;
        uint32_t work = run_scan(p, span, &front);
        kj_subspace best = *span;
        double best_gain = 0;
        for (uint32_t i = 0; i < front.candidate_count && span->count < p->target.tile_qubits; i++) {
            kj_subspace wider = *span;
            extend(&wider, front.candidates[i]);
            if (wider.count > p->target.tile_qubits)
                continue;
            trial.wanted = span_qubits(&wider);
            double gain = KJ_MAX((double)run_scan(p, &wider, &trial) - work, 1) / (wider.count - span->count);
            draws++;
            gain *= attempt ? 0.1 + (double)kj_hash(&draws, sizeof draws).low * 0x1p-64 : 1;
            if (gain > best_gain) {
                best_gain = gain;
                best = wider;
            }
        }
        if (best.count == span->count)
            return work;
        *span = best;
    }
}

static void choose_tile(kj_planner *p, const scan *limits)
{
    const kj_item *items = p->items.items + p->next_item;
    size_t count = KJ_MIN(p->items.count - p->next_item, limits->most_taken);
    uint32_t live = kj_count_bits(p->live), size = p->target.tile_qubits;
    bool whole = live + (count && items->kind == KJ_ITEM_BIRTH) <= size;
    uint64_t certain = whole ? p->live : p->live & kj_low_bits(p->target.low_qubits);
    kj_subspace start = {.units = certain, .count = kj_count_bits(certain)};
    for (size_t i = 0; whole && i < count && start.count < size; i++)
        if (items[i].kind == KJ_ITEM_BIRTH)
            extend(&start, &items[i]);
    p->tile = start;

    /* The effort follows the cost of the pass that it might save. */
    uint32_t attempts = whole ? 0 : live < 20 ? 1 : KJ_MIN(1U << (live - 20) / 2, MAX_RESTARTS), most = 0;
    for (uint32_t attempt = 0; attempt < attempts; attempt++) {
        kj_subspace span = start;
        uint32_t work = grow_tile(p, limits, attempt, &span);
        if (work > most) {
            most = work;
            p->tile = span;
        }
    }
    /* The next item may need more than a tile has, but there must be progress. */
    if (count && !most)
        extend(&p->tile, items);
    KJ_EACH_BIT (qubit, p->live)
        if (p->tile.count < size)
            span_add(&p->tile, kj_bit(qubit));
}

bool kj_choose_stage(kj_planner *p)
{
    enum { MAX_PASSED = 2048 };
    bool took[KJ_MAX_STAGE_ITEMS + MAX_PASSED];
    uint32_t live = kj_count_bits(p->live);
    scan s = {
        .wanted = p->live,
        .most_taken = kj_is_enabled(p->settings, KJ_SWITCH_STAGES) ? KJ_MAX_STAGE_ITEMS : 1,
        .most_passed = live < 16   ? 128
                       : live < 20 ? 256
                                   : MAX_PASSED,
    };
    choose_tile(p, &s);
    s.took = took;
    run_scan(p, &p->tile, &s);

    kj_item *items = p->items.items + p->next_item;
    p->taken.count = 0;
    for (size_t i = 0; i < s.examined; i++)
        if (took[i] && !KJ_PUSH(p->taken, items[i]))
            return false;
    for (size_t i = s.examined, place = s.examined; i--;)
        if (!took[i])
            items[--place] = items[i];
    p->next_item += p->taken.count;
    p->stage.tile = span_qubits(&p->tile);
    return true;
}
