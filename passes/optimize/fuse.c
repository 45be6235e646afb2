/* Gathers runs of ops on one or two qubits into blocks, where one matrix is cheaper than the ops are.
 * A block is placed at its first op on both qubits; the others pass only ops that do not share their qubit.
 */
#include "passes/optimize/each.h"

/* On a smaller state, multiplying the ops together at each call costs more than it saves. */
enum { MIN_QUBITS = 13 };
#define NONE UINT32_MAX

/* A list of items, linked by `next`. */
typedef struct run {
    uint32_t first, last, anchor, count;
    uint64_t qubits;
    float cost;
    bool complex;
} run;

typedef struct fuser {
    kj_rewrite *rewrite;
    KJ_ARRAY(run) runs;
    uint32_t *next, *run_of;
    uint32_t open[KJ_MAX_ITEM_QUBITS];
} fuser;

/* Costs are multiply-adds for each real number in the state. */
static float matrix_cost(unsigned targets, bool complex)
{
    return (float)((complex ? 2 : 1) << targets);
}

static float item_cost(const kj_item *item)
{
    if (item->kind == KJ_OP_MATRIX)
        return matrix_cost(kj_count_bits(item->targets), item->variant != KJ_REAL);
    return item->kind == KJ_OP_FLIP ? 0.2F : kj_item_is_diagonal(item) ? 0.6F : 1;
}

static bool is_real(const kj_ir *ir, const kj_item *item)
{
    switch (item->kind) {
    case KJ_OP_PHASE: return kj_angle_is_multiple(ir, item->argument, KJ_HALF_TURN);
    case KJ_OP_ROTATION: return kj_parity(item->x & item->z);
    case KJ_OP_MATRIX: return item->variant == KJ_REAL;
    default: return true;
    }
}

static void join(fuser *f, uint32_t index, run part)
{
    run *whole = &f->runs.items[index];
    if (whole->count)
        f->next[whole->last] = part.first;
    else
        whole->first = part.first;
    whole->last = part.last;
    whole->count += part.count;
    whole->cost += part.cost;
    whole->complex |= part.complex;
    for (uint32_t i = part.first; part.count--; i = f->next[i])
        f->run_of[i] = index;
}

static void add_item(fuser *f, uint32_t index)
{
    const kj_item *item = &f->rewrite->items.items[index];
    uint64_t qubits = kj_item_qubits(item);
    uint32_t chosen = NONE;
    f->run_of[index] = NONE;
    if (qubits && item->kind <= KJ_OP_MATRIX && kj_count_bits(qubits) <= 2) {
        chosen = f->open[kj_lowest(qubits)];
        if (chosen == NONE || chosen != f->open[kj_highest(qubits)]) {
            chosen = (uint32_t)f->runs.count;
            f->runs.items[f->runs.count++] = (run){.anchor = index, .qubits = qubits};
            KJ_EACH_BIT (qubit, qubits)
                if (f->open[qubit] != NONE && f->runs.items[f->open[qubit]].qubits == kj_bit(qubit))
                    join(f, chosen, f->runs.items[f->open[qubit]]);
        }
        join(f, chosen,
             (run){index, index, index, 1, qubits, item_cost(item), !is_real(f->rewrite->ir, item)});
    }
    KJ_EACH_BIT (qubit, qubits)
        f->open[qubit] = chosen;
}

static bool write_blocks(const fuser *f, kj_items *fused)
{
    const kj_items *items = &f->rewrite->items;
    bool ok = true;
    for (uint32_t i = 0; ok && i < items->count; i++) {
        const run *r = f->run_of[i] == NONE ? NULL : &f->runs.items[f->run_of[i]];
        if (!r || r->count < 2 || r->cost <= matrix_cost(kj_count_bits(r->qubits), r->complex) + 0.5F) {
            ok = KJ_PUSH(*fused, items->items[i]);
        } else if (r->anchor == i) {
            ok = KJ_PUSH(*fused, (kj_item){.kind = KJ_OP_BLOCK,
                                           .variant = r->complex ? 0 : KJ_REAL,
                                           .argument = r->count,
                                           .targets = r->qubits});
            for (uint32_t member = r->first, left = r->count; ok && left--; member = f->next[member])
                ok = KJ_PUSH(*fused, items->items[member]);
        }
    }
    return ok;
}

static void fuse(kj_rewrite *rewrite)
{
    size_t count = rewrite->items.count;
    if (rewrite->ir->qubits < MIN_QUBITS)
        return;
    fuser f = {.rewrite = rewrite, .next = kj_allocate(2 * count, sizeof *f.next)};
    kj_items fused = {0};
    bool ok = f.next && KJ_RESERVE(f.runs, count + 1);
    if (ok) {
        f.run_of = f.next + count;
        for (size_t qubit = 0; qubit < KJ_LENGTH(f.open); qubit++)
            f.open[qubit] = NONE;
        for (uint32_t i = 0; i < count; i++)
            add_item(&f, i);
        ok = write_blocks(&f, &fused);
    }
    rewrite->failed |= !ok;
    kj_free(rewrite->items.items);
    rewrite->items = fused;
    kj_free(f.next);
    kj_free(f.runs.items);
}

bool kj_fuse(kj_ir *ir, uint32_t flags)
{
    (void)flags;
    return kj_rewrite_with(ir, fuse);
}
