#include "passes/clifford/stages.h"

#include "ir/angles.h"

static bool rotate(kj_ir *ir, kj_small_pauli axis, kj_angle angle)
{
    kj_operand operands[KJ_MAX_ACTIVE];
    uint32_t count = kj_spell_pauli(axis, operands);
    return angle != KJ_NO_ANGLE && (!count || kj_ir_append(ir, KJ_OP_ROTATION, 0, operands, count, &angle));
}

static bool turn_quarter(kj_ir *ir, kj_small_pauli axis, int sign)
{
    return rotate(ir, axis, kj_angle_eighths(ir, sign * KJ_QUARTER_TURN));
}

/* Each factor (1 + A p) / sqrt(2) is a quarter turn about the Pauli i A p. On the pivot, Z X is i Y, Z Y is
 * -i X, and X Z is -i Y. */
static bool turn_to_pivot(kj_ir *ir, kj_small_pauli p)
{
    uint32_t pivot = 1U << kj_active_pivot(p);
    if (p.x)
        return turn_quarter(ir, (kj_small_pauli){p.x, p.z ^ pivot}, p.z & pivot ? 1 : -1);
    return p.z == pivot || (turn_quarter(ir, (kj_small_pauli){pivot, p.z}, 1) &&
                            turn_quarter(ir, (kj_small_pauli){pivot, pivot}, -1));
}

bool kj_write_active_stage(const kj_active_part *part, const kj_active_stage *stage, kj_ir *ir)
{
    ir->qubits = stage->width;
    ir->elements = stage->end_step - stage->first_step;
    bool ok = true;
    for (uint32_t i = 0; ok && i < ir->elements; i++) {
        const kj_active_step *step = &part->steps.items[stage->first_step + i];
        if (kj_step_activates(step))
            ok = turn_quarter(ir, (kj_small_pauli){step->axis.z, step->axis.z}, -1);
        ok = ok && rotate(ir, step->axis, kj_angle_element(ir, i));
    }
    if (!kj_stage_measures(stage))
        return ok;
    ok = ok && turn_to_pivot(ir, stage->measured);
    for (; ok && ir->outputs < 2; ir->outputs++) {
        kj_operand half =
            kj_make_operand(kj_active_pivot(stage->measured), ir->outputs ? KJ_ROLE_IF_ONE : KJ_ROLE_IF_ZERO);
        ok = kj_ir_append(ir, KJ_OP_EXPECT, 0, &half, 1, &ir->outputs);
    }
    return ok;
}
