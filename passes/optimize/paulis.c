/* `paulis` recovers Pauli rotations from their ladders: C R C' is one rotation when C is a Clifford gate.
 *
 * A Clifford op moves back to its inverse, conjugating the few rotations on the way, and both vanish. If it
 * finds no inverse, nothing changes. Ladders and changes of basis thus peel from the inside out:
 *
 *     h q0; cx q0 q1; rotation(a) Z1; cx q0 q1; h q0
 *     h q0; rotation(a) Z0 Z1; h q0
 *     rotation(a) X0 Z1
 *
 * One rotation is less work than its ladder. It also commutes with far more, which narrows light cones. */
#include "passes/optimize/each.h"
#include "passes/optimize/peephole.h"

/* A change of basis around many rotations is cheaper left alone, as they are then diagonal, and merge. */
enum { MAX_CONJUGATED = 8, MAX_REBASED = 2 };

typedef enum clifford {
    NOT_CLIFFORD,
    PAULI_FLIP,
    CONTROLLED_PAULI, /* cx or cz */
    TURN,             /* by a multiple of pi/2, about any Pauli string */
} clifford;

static clifford classify(const kj_ir *ir, const kj_op *op)
{
    bool is_flip = op->kind == KJ_OP_FLIP;
    int angle = kj_op_kinds[op->kind].angles ? kj_angle_class(ir, *kj_arguments(ir, op)) : KJ_GENERIC;
    if (!is_flip && (angle == KJ_GENERIC || angle % KJ_QUARTER_TURN || angle % KJ_TURN == 0))
        return NOT_CLIFFORD;
    uint32_t controls = 0;
    for (uint32_t i = 0; i < op->operand_count; i++) {
        if (kj_role_of(kj_operands(ir, op)[i]) == KJ_ROLE_IF_ZERO)
            return NOT_CLIFFORD;
        controls += kj_is_control(kj_operands(ir, op)[i]);
    }
    if (op->kind == KJ_OP_ROTATION)
        return controls ? NOT_CLIFFORD : TURN;
    if (op->operand_count == 1)
        return is_flip ? PAULI_FLIP : TURN;
    if (op->operand_count == 2 && (is_flip || angle % KJ_TURN == KJ_HALF_TURN))
        return CONTROLLED_PAULI;
    return NOT_CLIFFORD;
}

static bool met_inverse(const kj_peephole *p, const kj_op *gate)
{
    if (!p->same_operands || p->met->kind != gate->kind)
        return false;
    if (gate->kind == KJ_OP_FLIP)
        return true;
    int angle = kj_angle_class(p->ir, *kj_arguments(p->ir, p->met));
    int period = gate->kind == KJ_OP_PHASE ? KJ_TURN : KJ_TWO_TURNS;
    return angle != KJ_GENERIC && (angle + kj_angle_class(p->ir, *kj_arguments(p->ir, gate))) % period == 0;
}

static bool can_conjugate(const kj_peephole *p, clifford kind)
{
    const kj_op *met = p->met;
    if (met->kind != KJ_OP_ROTATION && met->kind != KJ_OP_EXPECT)
        return kj_is_z_phase(p->ir, met);
    uint32_t shared = 0, flipped = 0;
    for (size_t i = 0; i < p->cursors.count; i++) {
        kj_role role = p->cursors.items[i].other;
        if (kj_is_control(role))
            return false;
        shared += role != KJ_ROLE_NONE;
        flipped += role == KJ_ROLE_X || role == KJ_ROLE_Y;
    }
    /* A fixed rotation may take one known state to another. Spread to a second qubit, it would hide that from
     * `known`, and join two pieces. */
    bool spreads = kind == CONTROLLED_PAULI && shared == 1 && flipped && met->kind == KJ_OP_ROTATION;
    if (spreads && p->flags & KJ_TO_SPLIT)
        return kj_angle_class(p->ir, *kj_arguments(p->ir, met)) == KJ_GENERIC;
    return true;
}

/* On one cursor's qubit, replaces the Pauli P of the op that has been met with Q P, where Q is the gate's
 * axis. Returns the power of i that is left over, as in X Y = i Z. */
static unsigned multiply(kj_peephole *p, uint32_t index)
{
    kj_role left = kj_axis_of(p->cursors.items[index].own), right = p->cursors.items[index].other;
    if (right == KJ_ROLE_NONE || right == left) {
        kj_set_met_role(p, index, right == left ? KJ_ROLE_NONE : left);
        return 0;
    }
    kj_set_met_role(p, index, (kj_role)(KJ_ROLE_X + KJ_ROLE_Y + KJ_ROLE_Z - left - right));
    return (3 + right - left) % 3 == 1 ? 1 : 3;
}

static bool anticommutes(const kj_use_cursor *cursor)
{
    return cursor->other != KJ_ROLE_NONE && cursor->other != kj_axis_of(cursor->own);
}

/* The Pauli string P of the op that has been met becomes G P G'. The two do not commute. */
static void conjugate(kj_peephole *p, clifford kind, const kj_op *gate)
{
    if (p->met->kind == KJ_OP_PHASE)
        kj_make_met_rotation(p);
    unsigned power = 2; /* of i, by which the string is multiplied */
    if (kind == CONTROLLED_PAULI) {
        /* A factor that anticommutes with the gate's axis on one qubit gains its axis on the other. */
        bool first = anticommutes(&p->cursors.items[0]), second = anticommutes(&p->cursors.items[1]);
        power = first && second ? 2 : 0;
        power += first ? multiply(p, 1) : 0;
        power += second ? multiply(p, 0) : 0;
    } else if (kind == TURN) {
        /* A turn by a about Q takes P to (cos a - i sin a Q) P. */
        unsigned quarters = (unsigned)kj_angle_class(p->ir, *kj_arguments(p->ir, gate)) / KJ_QUARTER_TURN;
        power = 3 * quarters;
        for (uint32_t i = 0; quarters % 2 && i < p->cursors.count; i++)
            power += multiply(p, i);
    }
    uint32_t *argument = kj_arguments(p->ir, p->met);
    if (power % 4 && p->met->kind == KJ_OP_EXPECT)
        p->met->variant ^= KJ_NEGATIVE;
    else if (power % 4)
        *argument = kj_checked_angle(p, kj_angle_negated(p->ir, *argument));
}

static bool absorb(kj_peephole *p, const kj_op *gate)
{
    clifford kind = classify(p->ir, gate);
    if (kind == NOT_CLIFFORD)
        return false;
    bool rebases = kind == TURN && !kj_angle_is_multiple(p->ir, *kj_arguments(p->ir, gate), KJ_HALF_TURN);

    /* The first search only looks, since it may not reach an inverse. */
    uint32_t between = 0, rotations = 0;
    for (kj_search_start(p, gate);;) {
        if (!kj_search_next(p))
            return false;
        if (met_inverse(p, gate))
            break;
        if (p->commutes)
            continue;
        rotations += p->met->kind != KJ_OP_EXPECT;
        if (between++ == MAX_CONJUGATED || (rebases && rotations > MAX_REBASED) || !can_conjugate(p, kind))
            return false;
    }
    kj_remove_met(p);
    for (kj_search_start(p, gate); between && kj_search_next(p);) {
        if (!p->commutes) {
            conjugate(p, kind, gate);
            between--;
        }
    }
    return true;
}

bool kj_recover_paulis(kj_ir *ir, uint32_t flags)
{
    return kj_run_peephole(ir, flags, absorb);
}
