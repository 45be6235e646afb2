/* Follows the qubits whose states the structure fixes, and takes them out of the ops that they cannot feel.
 *
 * Assumes:    the circuit starts from all zeros.
 * Guarantees: the same final state, global phase included, for every value of every generic angle. No op
 *             gains an operand.
 *
 * A qubit in an eigenstate of its part in an op is only a number to that op: a control passes or fails, and a
 * Pauli is a sign. Ops on one qubit stay, so the pass needs each state only up to a phase, as a Bloch vector.
 */
#include "passes/reduce/known_states.h"

#include <math.h>

#include "ir/angles.h"

/* Turns by eighths of pi leave only rounding off an axis that they return to. */
static const double ROUNDING = 1e-13;

enum { X, Y, Z };

/* All zeros if the state is not known. */
typedef struct bloch {
    double along[3];
} bloch;

typedef struct tracker {
    kj_ir *ir;
    bloch *states;
    kj_angle phase;
} tracker;

static int axis_of(kj_operand operand)
{
    return kj_is_control(operand) ? Z : (int)kj_role_of(operand) - KJ_ROLE_X;
}

/* 1 or -1, for a control as it passes or fails; 0 if the qubit is in no eigenstate of the operand. */
static int eigenvalue(const tracker *t, kj_operand operand)
{
    if (kj_role_of(operand) == KJ_ROLE_TARGET)
        return 0;
    const double *along = t->states[kj_qubit_of(operand)].along;
    int axis = axis_of(operand);
    if (along[axis] == 0 || along[(axis + 1) % 3] != 0 || along[(axis + 2) % 3] != 0)
        return 0;
    return (along[axis] > 0) == (kj_role_of(operand) != KJ_ROLE_IF_ONE) ? 1 : -1;
}

static void turn(bloch *state, int axis, int eighths)
{
    double *first = &state->along[(axis + 1) % 3], *second = &state->along[(axis + 2) % 3];
    double cosine = cos(eighths * KJ_PI / 8), sine = sin(eighths * KJ_PI / 8);
    double a = cosine * *first - sine * *second, b = sine * *first + cosine * *second;
    *first = fabs(a) < ROUNDING ? 0 : a;
    *second = fabs(b) < ROUNDING ? 0 : b;
}

static void apply(const tracker *t, const kj_op *op, int eighths)
{
    const kj_operand *operands = kj_operands(t->ir, op);
    bloch *state = &t->states[kj_qubit_of(*operands)];
    if (op->operand_count > 1 || eighths == KJ_GENERIC)
        for (uint32_t i = 0; i < op->operand_count; i++)
            t->states[kj_qubit_of(operands[i])] = (bloch){0};
    else if (state->along[X] != 0 || state->along[Y] != 0 || state->along[Z] != 0)
        turn(state, axis_of(*operands), kj_role_of(*operands) == KJ_ROLE_IF_ZERO ? -eighths : eighths);
}

/* Rewrites an op in place. It is left with no operand if nothing remains of it. */
static bool simplify(tracker *t, kj_op *op)
{
    kj_ir *ir = t->ir;
    kj_operand *operands = kj_operands(ir, op);
    uint32_t argument = op->kind == KJ_OP_FLIP ? 0 : *kj_arguments(ir, op), count = op->operand_count,
             acting = 0;
    int sign = 1;
    op->operand_count = 0;
    for (uint32_t i = 0; i < count; i++) {
        int value = eigenvalue(t, operands[i]);
        if (value < 0 && kj_is_control(operands[i])) {
            op->operand_count = 0;
            return true;
        }
        sign = value < 0 ? -sign : sign;
        acting += !value && !kj_is_control(operands[i]);
        if (!value)
            operands[op->operand_count++] = operands[i];
    }
    if (op->kind == KJ_OP_ROTATION && (sign < 0) == (acting > 0))
        argument = kj_angle_negated(ir, argument);
    if (!acting && op->kind != KJ_OP_PHASE) {
        /* A flip is one word shorter than a phase, but it has lost an operand. */
        argument = op->kind == KJ_OP_FLIP ? kj_angle_eighths(ir, sign < 0 ? KJ_HALF_TURN : 0)
                                          : kj_angle_halved(ir, argument);
        op->kind = KJ_OP_PHASE;
    }
    if (argument == KJ_NO_ANGLE)
        return false;
    if (op->kind != KJ_OP_FLIP)
        *kj_arguments(ir, op) = argument;
    if (!op->operand_count) {
        t->phase = kj_angle_sum(ir, t->phase, argument);
        return t->phase != KJ_NO_ANGLE;
    }
    if (kj_angle_count(op) &&
        kj_angle_is_multiple(ir, argument, op->kind == KJ_OP_PHASE ? KJ_TURN : KJ_TWO_TURNS))
        op->operand_count = 0;
    else
        apply(t, op,
              op->kind == KJ_OP_MATRIX ? KJ_GENERIC
              : op->kind == KJ_OP_FLIP ? KJ_HALF_TURN
                                       : kj_angle_class(ir, argument));
    return true;
}

bool kj_propagate_states(kj_ir *ir, bool propagate, kj_angle *phase)
{
    tracker t = {ir, kj_allocate(ir->qubits, sizeof *t.states), kj_angle_eighths(ir, 0)};
    bool ok = t.states && t.phase != KJ_NO_ANGLE;
    for (uint32_t qubit = 0; ok && propagate && qubit < ir->qubits; qubit++)
        t.states[qubit].along[Z] = 1;
    size_t kept = 0;
    for (size_t i = 0; ok && i < ir->ops.count; i++) {
        ok = simplify(&t, &ir->ops.items[i]);
        if (ir->ops.items[i].operand_count)
            ir->ops.items[kept++] = ir->ops.items[i];
    }
    ir->ops.count = kept;
    *phase = t.phase;
    kj_free(t.states);
    return ok;
}
