/* Recovers Pauli rotations from their ladders: C R C' becomes one rotation when C is a Clifford gate.
 * A Clifford op moves back to its inverse, conjugating the few rotations on the way, and both vanish. If it
 * finds no inverse, nothing changes. Ladders and changes of basis thus peel from the inside out. */
#include <string.h>

#include "passes/optimize/each.h"

/* A change of basis around many rotations is cheaper left alone, as they are then diagonal, and merge. */
enum { MAX_CONJUGATED = 8, MAX_REBASED = 2 };

typedef enum clifford { NOT_CLIFFORD, PAULI_FLIP, CONTROLLED_X, CONTROLLED_Z, TURN } clifford;

static clifford classify(const kj_ir *ir, const kj_item *item)
{
    unsigned controls = kj_count_bits(item->controls);
    if (item->ones != item->controls)
        return NOT_CLIFFORD;
    if (item->kind == KJ_OP_FLIP)
        return controls == 0 ? PAULI_FLIP : controls == 1 ? CONTROLLED_X : NOT_CLIFFORD;
    if (item->kind == KJ_OP_PHASE && controls == 2)
        return kj_angle_class(ir, item->argument) % KJ_TURN == KJ_HALF_TURN ? CONTROLLED_Z : NOT_CLIFFORD;
    bool turns = (item->kind == KJ_OP_PHASE && controls == 1) || (item->kind == KJ_OP_ROTATION && !controls);
    return turns && kj_angle_is_multiple(ir, item->argument, KJ_QUARTER_TURN) &&
                   !kj_angle_is_multiple(ir, item->argument, KJ_TURN)
               ? TURN
               : NOT_CLIFFORD;
}

static bool undoes(const kj_ir *ir, const kj_item *gate, const kj_item *other)
{
    if (gate->kind != other->kind || gate->x != other->x || gate->z != other->z ||
        gate->controls != other->controls || gate->ones != other->ones)
        return false;
    if (gate->kind == KJ_OP_FLIP)
        return true;
    int angle = kj_angle_class(ir, other->argument);
    return angle != KJ_GENERIC && (angle + kj_angle_class(ir, gate->argument)) %
                                          (gate->kind == KJ_OP_PHASE ? KJ_TURN : KJ_TWO_TURNS) ==
                                      0;
}

static bool is_conjugable(const kj_item *gate, const kj_item *other)
{
    kj_item rotation = kj_item_as_rotation(other);
    return (rotation.kind == KJ_OP_ROTATION || rotation.kind == KJ_OP_EXPECT) &&
           !(rotation.controls & kj_item_qubits(gate));
}

/* P becomes G P G'. It is tracked as i^power X^x Z^z. The two do not commute. */
static void conjugate(kj_rewrite *rewrite, clifford kind, const kj_item *gate, kj_item *item)
{
    kj_rewrite_to_rotation(rewrite, item);
    unsigned power = kj_count_bits(item->x & item->z);
    if (kind == PAULI_FLIP) {
        power += 2;
    } else if (kind == CONTROLLED_X) {
        item->x ^= item->x & gate->ones ? gate->x : 0;
        item->z ^= item->z & gate->x ? gate->ones : 0;
    } else if (kind == CONTROLLED_Z) {
        uint64_t flipped = item->x & gate->ones;
        item->z ^= flipped == gate->ones ? flipped : gate->ones ^ flipped;
        power += flipped == gate->ones ? 2 : 0;
    } else {
        /* A turn by a about Q takes P to (cos a - i sin a Q) P. */
        kj_item turn = kj_item_as_rotation(gate);
        unsigned quarters = (unsigned)kj_angle_class(rewrite->ir, turn.argument) / KJ_QUARTER_TURN;
        power += 3 * quarters;
        if (quarters % 2) {
            power += kj_count_bits(turn.x & turn.z) + 2 * kj_parity(turn.z & item->x);
            item->x ^= turn.x;
            item->z ^= turn.z;
        }
    }
    if ((power - kj_count_bits(item->x & item->z)) % 4 == 0)
        return;
    if (item->kind == KJ_OP_EXPECT)
        item->variant ^= KJ_NEGATIVE;
    else
        item->argument = kj_rewrite_check(rewrite, kj_angle_negated(rewrite->ir, item->argument));
}

/* Tries to cancel `gate` against one of the first `count` items, which it then removes. */
static bool peel(kj_rewrite *rewrite, size_t count, const kj_item *gate)
{
    const kj_ir *ir = rewrite->ir;
    clifford kind = classify(ir, gate);
    if (kind == NOT_CLIFFORD)
        return false;
    bool rebases = kind == TURN && !kj_angle_is_multiple(ir, gate->argument, KJ_HALF_TURN);
    kj_item *items = rewrite->items.items, *between[MAX_CONJUGATED], view = kj_item_as_rotation(gate);
    size_t found = 0, rotations = 0, stop = count - KJ_MIN(count, kj_search_window(ir));
    uint64_t qubits = kj_item_qubits(gate);
    for (size_t i = count; i-- > stop;) {
        if (!(kj_item_qubits(&items[i]) & qubits))
            continue;
        if (undoes(ir, gate, &items[i])) {
            while (found)
                conjugate(rewrite, kind, gate, between[--found]);
            memmove(&items[i], &items[i + 1], (count - i - 1) * sizeof *items);
            return true;
        }
        kj_item other = kj_item_as_rotation(&items[i]);
        if (kj_items_commute(&view, &other))
            continue;
        rotations += other.kind != KJ_OP_EXPECT;
        if (found == MAX_CONJUGATED || (rebases && rotations > MAX_REBASED) || !is_conjugable(gate, &other))
            return false;
        between[found++] = &items[i];
    }
    return false;
}

static void recover_paulis(kj_rewrite *rewrite)
{
    size_t kept = 0;
    for (size_t i = 0; i < rewrite->items.count; i++) {
        kj_item item = rewrite->items.items[i];
        if (peel(rewrite, kept, &item))
            kept--;
        else
            rewrite->items.items[kept++] = item;
    }
    rewrite->items.count = kept;
}

bool kj_recover_paulis(kj_ir *ir, uint32_t flags)
{
    (void)flags;
    bool branches = false;
    for (size_t i = 0; i < ir->ops.count; i++)
        branches |= ir->ops.items[i].kind > KJ_OP_RESET;
    if (ir->qubits > KJ_MAX_ITEM_QUBITS && !branches)
        return kj_close_ladders(ir);
    return kj_rewrite_with(ir, recover_paulis);
}
