#include "ir/gates.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ir/angles.h"

#define ROOT_HALF 0.70710678118654752440

/* clang-format off */
#define MATRIX(name, ...) \
    static void name##_matrix(const double *a, double complex *entries) \
    { \
        (void)a; \
        const double complex values[] = {__VA_ARGS__}; \
        memcpy(entries, values, sizeof values); \
    }
#define BODY(name, ...) static const kj_gate_step name##_body[] = {__VA_ARGS__, {0}};
#define FLIP(roles)                  {roles, KJ_OP_FLIP, 0, 0}
#define PHASE(roles, eighths)        {roles, KJ_OP_PHASE, eighths, 0}
#define ROTATION(roles, eighths)     {roles, KJ_OP_ROTATION, eighths, 0}
#define PHASE_BY(roles, angle)       {roles, KJ_OP_PHASE, 0, angle}
#define ROTATION_BY(roles, angle)    {roles, KJ_OP_ROTATION, 0, angle}
#define COS cos(a[0] / 2)
#define SIN sin(a[0] / 2)
#define E(angle) cexp(I * (angle))

MATRIX(id, 1, 0, 0, 1)
static const kj_gate_step id_body[] = {{0}};
MATRIX(gphase, E(a[0]))
BODY(gphase, PHASE_BY("", 1))
MATRIX(x, 0, 1, 1, 0)
BODY(x, FLIP("X"))
MATRIX(y, 0, -I, I, 0)
BODY(y, PHASE("1", 8), FLIP("X"), PHASE("-", 4))
MATRIX(z, 1, 0, 0, -1)
BODY(z, PHASE("1", 8))
MATRIX(h, ROOT_HALF, ROOT_HALF, ROOT_HALF, -ROOT_HALF)
BODY(h, PHASE("1", 8), ROTATION("Y", 4))
MATRIX(s, 1, 0, 0, I)
BODY(s, PHASE("1", 4))
MATRIX(sdg, 1, 0, 0, -I)
BODY(sdg, PHASE("1", -4))
MATRIX(t, 1, 0, 0, ROOT_HALF + ROOT_HALF * I)
BODY(t, PHASE("1", 2))
MATRIX(tdg, 1, 0, 0, ROOT_HALF - ROOT_HALF * I)
BODY(tdg, PHASE("1", -2))
MATRIX(sx, 0.5 + 0.5 * I, 0.5 - 0.5 * I, 0.5 - 0.5 * I, 0.5 + 0.5 * I)
BODY(sx, ROTATION("X", 4), PHASE("-", 2))
MATRIX(sxdg, 0.5 - 0.5 * I, 0.5 + 0.5 * I, 0.5 + 0.5 * I, 0.5 - 0.5 * I)
BODY(sxdg, ROTATION("X", -4), PHASE("-", -2))
MATRIX(p, 1, 0, 0, E(a[0]))
BODY(p, PHASE_BY("1", 1))
MATRIX(rx, COS, -I * SIN, -I * SIN, COS)
BODY(rx, ROTATION_BY("X", 1))
MATRIX(ry, COS, -SIN, SIN, COS)
BODY(ry, ROTATION_BY("Y", 1))
MATRIX(rz, E(-a[0] / 2), 0, 0, E(a[0] / 2))
BODY(rz, ROTATION_BY("Z", 1))
MATRIX(r, COS, -I * E(-a[1]) * SIN, -I * E(a[1]) * SIN, COS)
BODY(r, PHASE_BY("1", -2), ROTATION_BY("X", 1), PHASE_BY("1", 2))
MATRIX(u2, ROOT_HALF, -E(a[1]) * ROOT_HALF, E(a[0]) * ROOT_HALF, E(a[0]) * E(a[1]) * ROOT_HALF)
BODY(u2, PHASE_BY("1", 2), ROTATION("Y", 4), PHASE_BY("1", 1))
MATRIX(u3, COS, -E(a[2]) * SIN, E(a[1]) * SIN, E(a[1]) * E(a[2]) * COS)
BODY(u3, PHASE_BY("1", 3), ROTATION_BY("Y", 1), PHASE_BY("1", 2))
MATRIX(phased_u3, E(a[3]) * COS, -E(a[3]) * E(a[2]) * SIN,
                  E(a[3]) * E(a[1]) * SIN, E(a[3]) * E(a[1]) * E(a[2]) * COS)
BODY(phased_u3, PHASE_BY("1", 3), ROTATION_BY("Y", 1), PHASE_BY("1", 2), PHASE_BY("-", 4))

MATRIX(swap, 1, 0, 0, 0,  0, 0, 1, 0,  0, 1, 0, 0,  0, 0, 0, 1)
BODY(swap, FLIP("1X"), FLIP("X1"), FLIP("1X"))
MATRIX(iswap, 1, 0, 0, 0,  0, 0, I, 0,  0, I, 0, 0,  0, 0, 0, 1)
BODY(iswap, ROTATION("XX", -4), ROTATION("YY", -4))
MATRIX(ecr, 0, ROOT_HALF, 0, ROOT_HALF * I,  ROOT_HALF, 0, -ROOT_HALF * I, 0,
            0, ROOT_HALF * I, 0, ROOT_HALF,  -ROOT_HALF * I, 0, ROOT_HALF, 0)
BODY(ecr, ROTATION("ZX", 4), FLIP("X-"))
MATRIX(rxx, COS, 0, 0, -I * SIN,  0, COS, -I * SIN, 0,  0, -I * SIN, COS, 0,  -I * SIN, 0, 0, COS)
BODY(rxx, ROTATION_BY("XX", 1))
MATRIX(ryy, COS, 0, 0, I * SIN,  0, COS, -I * SIN, 0,  0, -I * SIN, COS, 0,  I * SIN, 0, 0, COS)
BODY(ryy, ROTATION_BY("YY", 1))
MATRIX(rzz, E(-a[0] / 2), 0, 0, 0,  0, E(a[0] / 2), 0, 0,  0, 0, E(a[0] / 2), 0,  0, 0, 0, E(-a[0] / 2))
BODY(rzz, ROTATION_BY("ZZ", 1))
MATRIX(rzx, COS, 0, -I * SIN, 0,  0, COS, 0, I * SIN,  -I * SIN, 0, COS, 0,  0, I * SIN, 0, COS)
BODY(rzx, ROTATION_BY("ZX", 1))

#define AT3(row, column) [8 * (row) + (column)]
MATRIX(rccx, AT3(0, 0) = 1, AT3(1, 1) = 1, AT3(2, 2) = 1, AT3(3, 7) = -I,
             AT3(4, 4) = 1, AT3(5, 5) = -1, AT3(6, 6) = 1, AT3(7, 3) = I)
BODY(rccx, PHASE("1-1", 8), FLIP("11X"), PHASE("11-", 4))
#define AT4(row, column) [16 * (row) + (column)]
MATRIX(rc3x, AT4(0, 0) = 1, AT4(1, 1) = 1, AT4(2, 2) = 1, AT4(3, 3) = I,
             AT4(4, 4) = 1, AT4(5, 5) = 1, AT4(6, 6) = 1, AT4(7, 15) = 1,
             AT4(8, 8) = 1, AT4(9, 9) = 1, AT4(10, 10) = 1, AT4(11, 11) = -I,
             AT4(12, 12) = 1, AT4(13, 13) = 1, AT4(14, 14) = 1, AT4(15, 7) = -1)
BODY(rc3x, PHASE("11--", 4), PHASE("11-1", 8), FLIP("111X"), PHASE("111-", 4))

#define GATE(name, controls, targets, angles, base) {name, controls, targets, angles, base##_matrix, base##_body}
const kj_gate kj_gates[] = {
    /*   name  controls targets angles base */
    GATE("id",      0, 1, 0, id),
    GATE("x",       0, 1, 0, x),
    GATE("y",       0, 1, 0, y),
    GATE("z",       0, 1, 0, z),
    GATE("h",       0, 1, 0, h),
    GATE("s",       0, 1, 0, s),
    GATE("sdg",     0, 1, 0, sdg),
    GATE("t",       0, 1, 0, t),
    GATE("tdg",     0, 1, 0, tdg),
    GATE("sx",      0, 1, 0, sx),
    GATE("sxdg",    0, 1, 0, sxdg),
    GATE("rx",      0, 1, 1, rx),
    GATE("ry",      0, 1, 1, ry),
    GATE("rz",      0, 1, 1, rz),
    GATE("p",       0, 1, 1, p),
    GATE("r",       0, 1, 2, r),
    GATE("u",       0, 1, 3, u3),
    GATE("u0",      0, 1, 1, id),
    GATE("u1",      0, 1, 1, p),
    GATE("u2",      0, 1, 2, u2),
    GATE("u3",      0, 1, 3, u3),
    GATE("cx",      1, 1, 0, x),
    GATE("cy",      1, 1, 0, y),
    GATE("cz",      1, 1, 0, z),
    GATE("ch",      1, 1, 0, h),
    GATE("cs",      1, 1, 0, s),
    GATE("csdg",    1, 1, 0, sdg),
    GATE("csx",     1, 1, 0, sx),
    GATE("crx",     1, 1, 1, rx),
    GATE("cry",     1, 1, 1, ry),
    GATE("crz",     1, 1, 1, rz),
    GATE("cp",      1, 1, 1, p),
    GATE("cu",      1, 1, 4, phased_u3),
    GATE("cu1",     1, 1, 1, p),
    GATE("cu3",     1, 1, 3, u3),
    GATE("swap",    0, 2, 0, swap),
    GATE("iswap",   0, 2, 0, iswap),
    GATE("ecr",     0, 2, 0, ecr),
    GATE("rxx",     0, 2, 1, rxx),
    GATE("ryy",     0, 2, 1, ryy),
    GATE("rzz",     0, 2, 1, rzz),
    GATE("rzx",     0, 2, 1, rzx),
    GATE("ccx",     2, 1, 0, x),
    GATE("ccz",     2, 1, 0, z),
    GATE("cswap",   1, 2, 0, swap),
    GATE("rccx",    0, 3, 0, rccx),
    GATE("c3x",     3, 1, 0, x),
    GATE("c3sqrtx", 3, 1, 0, sx),
    GATE("rc3x",    0, 4, 0, rc3x),
    GATE("c4x",     4, 1, 0, x),
    GATE("gphase",  0, 0, 1, gphase),
};
/* clang-format on */

const uint32_t kj_gate_count = KJ_LENGTH(kj_gates);

const kj_gate *kj_gate_find(const char *name, size_t length)
{
    for (const kj_gate *gate = kj_gates; length && gate < kj_gates + kj_gate_count; gate++)
        if (gate->name[0] == name[0] && strlen(gate->name) == length && memcmp(gate->name, name, length) == 0)
            return gate;
    return NULL;
}

static kj_angle step_angle(kj_ir *ir, const kj_gate_step *step, const kj_angle *angles)
{
    if (!step->angle)
        return kj_angle_eighths(ir, step->eighths);
    kj_angle angle = angles[abs(step->angle) - 1];
    return step->angle < 0 ? kj_angle_negated(ir, angle) : angle;
}

/* Writes a step's operands straight into the IR's words, since a gate may have any number of controls. */
static bool append_step(kj_ir *ir, const kj_ir *source, const kj_op *op, const kj_gate_step *step)
{
    const kj_gate *gate = &kj_gates[op->variant];
    kj_angle angle = step->kind == KJ_OP_FLIP ? 0 : step_angle(ir, step, kj_arguments(source, op));
    if (angle == KJ_NO_ANGLE || ir->words.count + op->operand_count + 1 >= UINT32_MAX ||
        !KJ_RESERVE(ir->words, op->operand_count + 1))
        return false;

    kj_op made = {.kind = (uint16_t)step->kind, .first_word = (uint32_t)ir->words.count};
    uint32_t place = 0;
    for (uint32_t i = 0; i < op->operand_count; i++) {
        kj_operand operand = kj_operands(source, op)[i];
        if (!kj_is_control(operand)) {
            int letter = place < gate->controls ? '1' : step->roles[place - gate->controls];
            place++;
            if (letter == '-')
                continue;
            kj_role role = letter == '1' ? KJ_ROLE_IF_ONE : (kj_role)(KJ_ROLE_X + letter - 'X');
            operand = kj_make_operand(kj_qubit_of(operand), role);
        }
        kj_operands(ir, &made)[made.operand_count++] = operand;
    }
    *kj_arguments(ir, &made) = angle;
    ir->words.count += made.operand_count + kj_argument_count(&made);
    return KJ_PUSH(ir->ops, made);
}

bool kj_gate_expand(kj_ir *ir, const kj_ir *source, const kj_op *op)
{
    for (const kj_gate_step *step = kj_gates[op->variant].body; step->roles; step++)
        if (!append_step(ir, source, op, step))
            return false;
    return true;
}
