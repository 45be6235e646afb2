#include "passes/clifford/conjugate.h"

#include "ir/channels.h"
#include "ir/classical.h"
#include "passes/clifford/agenda.h"
#include "passes/clifford/classical.h"
#include "passes/clifford/rotations.h"

typedef struct conjugator {
    kj_ir *ir;
    kj_wires wires;
    kj_coordinates coordinates;
    kj_agenda agenda;
    kj_wired_code code;
    kj_wire *frame;        /* the X and the Z of each qubit */
    bool *reads_variables; /* by node */
    kj_words parts;        /* of the frame, that the op at hand changes */
    kj_words angles;       /* as in kj_clifford_sampler */
} conjugator;

static void start(conjugator *c, kj_ir *ir, uint32_t limit, double shots)
{
    *c = (conjugator){.ir = ir,
                      .frame = kj_allocate(2 * (size_t)ir->qubits, sizeof *c->frame),
                      .reads_variables = kj_allocate(ir->nodes.count, sizeof *c->reads_variables)};
    kj_wires_start(&c->wires);
    kj_coordinates_start(&c->coordinates, ir->qubits, &c->wires, limit, shots);
    c->agenda = (kj_agenda){.coordinates = &c->coordinates};
    kj_wired_start(&c->code, ir, &c->wires);
    c->wires.failed |= !c->frame || !c->reads_variables;
    if (c->reads_variables)
        kj_mark_variable_readers(ir, c->reads_variables);
}

static kj_status finish(conjugator *c, kj_status status, kj_error **error)
{
    if (status == KJ_OK && c->wires.failed)
        status = kj_out_of_memory(error);
    if (status == KJ_OK && c->coordinates.too_wide)
        status = kj_fail(
            error, KJ_TOO_LARGE,
            "the circuit is too far from a Clifford circuit: over %u of its coordinates are active at once",
            c->coordinates.limit);
    kj_wired_release(&c->code);
    kj_free(c->agenda.ops.items);
    kj_coordinates_release(&c->coordinates);
    kj_wires_release(&c->wires);
    kj_free(c->frame);
    kj_free(c->reads_variables);
    kj_free(c->parts.items);
    kj_free(c->angles.items);
    return status;
}

static bool is_going(const conjugator *c)
{
    return !c->wires.failed && !c->coordinates.too_wide;
}

/* Lists the parts of the frame that an op's Pauli is made of, or both parts of each TARGET. */
static void list_parts(conjugator *c, const kj_op *op)
{
    c->parts.count = 0;
    for (uint32_t i = 0; i < op->operand_count; i++) {
        kj_operand operand = kj_operands(c->ir, op)[i];
        c->wires.failed |= (kj_flips(operand) && !KJ_PUSH(c->parts, 2 * kj_qubit_of(operand))) ||
                           (kj_reads(operand) && !KJ_PUSH(c->parts, 2 * kj_qubit_of(operand) + 1));
    }
}

/* Whether the frame anticommutes with the parts. */
static kj_wire frame_sign(conjugator *c)
{
    kj_wire sign = KJ_ZERO;
    for (size_t i = 0; i < c->parts.count; i++)
        sign = kj_wire_xor(&c->wires, sign, c->frame[c->parts.items[i] ^ 1]);
    return sign;
}

static void flip_part(conjugator *c, uint32_t part, kj_wire where)
{
    c->frame[part] = kj_wire_xor(&c->wires, c->frame[part], where);
}

static void flip_parts(conjugator *c, kj_wire where)
{
    for (size_t i = 0; i < c->parts.count; i++)
        flip_part(c, c->parts.items[i], where);
}

static void postpone(conjugator *c, const kj_op *op, kj_angle angle, kj_wire sign)
{
    c->wires.failed |= angle == KJ_NO_ANGLE;
    if (is_going(c))
        kj_postpone_rotation(
            &c->agenda, kj_tableau_map(&c->coordinates.tableau, kj_operands(c->ir, op), op->operand_count),
            angle, kj_angle_class(c->ir, angle), sign);
}

static void rotate(conjugator *c, const kj_op *op)
{
    kj_tableau *tableau = &c->coordinates.tableau;
    const kj_operand *operands = kj_operands(c->ir, op);
    kj_angle angle = *kj_arguments(c->ir, op);
    int fixed = kj_angle_class(c->ir, angle);
    list_parts(c, op);
    kj_wire sign = frame_sign(c), live = c->code.live;
    if (live != KJ_ONE && kj_angle_is_multiple(c->ir, angle, KJ_HALF_TURN)) {
        flip_parts(c, fixed % KJ_TURN ? live : KJ_ZERO);
        return;
    }
    if (live != KJ_ONE) { /* Where it is skipped, its second half undoes its first. */
        angle = kj_angle_halved(c->ir, angle);
        postpone(c, op, angle, sign);
        postpone(c, op, angle, kj_wire_xor(&c->wires, sign, live ^ 1));
        return;
    }
    if (fixed != KJ_GENERIC && fixed % KJ_QUARTER_TURN) {
        fixed += kj_take_twin(&c->agenda, kj_tableau_map(tableau, operands, op->operand_count), sign);
        angle = kj_angle_eighths(c->ir, fixed);
    }
    if (fixed == KJ_GENERIC || fixed % KJ_QUARTER_TURN) {
        postpone(c, op, angle, sign);
        return;
    }
    kj_tableau_turn(tableau, operands, op->operand_count, fixed);
    flip_parts(c, fixed % KJ_HALF_TURN ? sign : KJ_ZERO);
}

static void couple(conjugator *c, const kj_operand pair[2])
{
    kj_tableau_couple(&c->coordinates.tableau, pair);
    const uint32_t parts[] = {2 * kj_qubit_of(pair[0]) + !kj_flips(pair[0]),
                              2 * kj_qubit_of(pair[1]) + !kj_flips(pair[1])};
    flip_part(c, parts[0], c->frame[parts[1] ^ 1]);
    flip_part(c, parts[1], c->frame[parts[0] ^ 1]);
}

/* A part that is late, or is under a condition, cannot be struck in place. */
static bool is_struck_in_place(const conjugator *c, kj_wire part)
{
    return c->code.live == KJ_ONE && !kj_wire_if_late(&c->wires, part);
}

static void strike(conjugator *c, const kj_op *op)
{
    list_parts(c, op);
    kj_wire first = 2 * (kj_wire)c->wires.program.ops.count;
    for (size_t i = 0; i < c->parts.count; i++) {
        kj_wire *part = &c->frame[c->parts.items[i]];
        *part = kj_wire_now(&c->wires, *part);
        kj_wire_add(&c->wires, KJ_BIT_COPY, is_struck_in_place(c, *part) ? *part & ~1U : KJ_ZERO, 0);
    }
    kj_wire_add(&c->wires, KJ_BIT_STRIKE, (uint32_t)c->parts.count, (uint32_t)(op - c->ir->ops.items));
    for (uint32_t i = 0; !c->wires.failed && i < c->parts.count; i++) {
        kj_wire *part = &c->frame[c->parts.items[i]], struck = first + 2 * i;
        *part = is_struck_in_place(c, *part)
                    ? struck | (*part & 1)
                    : kj_wire_xor(&c->wires, *part, kj_wire_and(&c->wires, c->code.live, struck));
    }
}

static void measure(conjugator *c, const kj_op *op)
{
    kj_coordinates *coordinates = &c->coordinates;
    const kj_operand *target = kj_operands(c->ir, op);
    kj_wire *frame = &c->frame[2 * (size_t)kj_qubit_of(*target)];
    kj_wire outcome = kj_postpone_measurement(&c->agenda, kj_tableau_map(&coordinates->tableau, target, 1));
    frame[1] = KJ_ZERO;
    if (op->kind == KJ_OP_RESET) {
        frame[0] = outcome;
        return;
    }
    outcome = kj_wire_xor(&c->wires, outcome, frame[0]);
    if (op > c->ir->ops.items && op[-1].kind == KJ_OP_MISREAD) {
        outcome = kj_wire_add(&c->wires, KJ_BIT_COPY, outcome, 0);
        kj_wire_add(&c->wires, KJ_BIT_STRIKE, 1, (uint32_t)(op - 1 - c->ir->ops.items));
    }
    kj_wired_record(&c->code, c->ir, op, outcome);
}

static kj_status follow(conjugator *c, const kj_op *op, kj_error **error)
{
    if (!kj_is_quantum(op))
        return kj_wired_follow(&c->code, c->ir, op, error);
    if (c->code.live == KJ_ZERO || op->kind == KJ_OP_MISREAD)
        return KJ_OK;
    if (op->kind == KJ_OP_ROTATION && c->reads_variables[*kj_arguments(c->ir, op)])
        return kj_fail(error, KJ_INVALID, "the engine 'clifford' cannot run an angle that reads a variable");
    if (kj_collapses(op) && c->code.live != KJ_ONE)
        return kj_fail(error, KJ_INVALID, "the engine 'clifford' cannot run a '%s' under a condition",
                       kj_op_name(op));
    if (op->kind == KJ_OP_ROTATION && c->ir->elements)
        c->wires.failed |= !KJ_PUSH(c->angles, *kj_arguments(c->ir, op));
    if (op->kind == KJ_OP_ROTATION)
        rotate(c, op);
    else if (kj_is_unitary(op))
        couple(c, kj_operands(c->ir, op));
    else
        (kj_is_noise(op) ? strike : measure)(c, op);
    return KJ_OK;
}

static kj_status follow_all(conjugator *c, kj_error **error)
{
    for (size_t i = 0; is_going(c) && i < c->ir->ops.count; i++)
        KJ_TRY(follow(c, &c->ir->ops.items[i], error));
    return KJ_OK;
}

void kj_clifford_sampler_release(kj_clifford_sampler *sampler)
{
    kj_free(sampler->program.ops.items);
    kj_free(sampler->program.targets.items);
    kj_free(sampler->angles.items);
    kj_active_part_release(&sampler->active);
}

kj_status kj_write_sampler(kj_ir *ir, uint32_t bits, uint32_t limit, double shots,
                           kj_clifford_sampler *sampler, kj_error **error)
{
    /* An amplitude costs more than in a kernel, which keeps it in a register for several gates. */
    enum { AMPLITUDE_WORK = 3, SHOTS_PER_WORK = 32 };
    conjugator c;
    start(&c, ir, limit, shots);
    kj_status status = follow_all(&c, error);
    if (status == KJ_OK && is_going(&c))
        kj_run_measurements(&c.agenda);
    for (uint32_t bit = 0; status == KJ_OK && is_going(&c) && bit < bits; bit++)
        if (c.code.bits[bit] != KJ_ZERO)
            kj_wire_add(&c.wires, KJ_BIT_OUTPUT, c.code.bits[bit], bit);
    if (status == KJ_OK && is_going(&c))
        kj_wires_allocate(&c.wires);
    double work =
        AMPLITUDE_WORK * c.coordinates.work + shots * (double)c.wires.program.ops.count / SHOTS_PER_WORK;
    *sampler = (kj_clifford_sampler){c.wires.program, c.coordinates.part, c.angles, work};
    c.angles = (kj_words){0};
    c.wires.program = (kj_bit_program){0};
    c.coordinates.part = (kj_active_part){0};
    return finish(&c, status, error);
}

static kj_pauli *map_string(const conjugator *c, const kj_lists *strings, size_t index)
{
    size_t count;
    const kj_operand *operands = kj_list_at(strings, index, &count);
    return kj_tableau_map(&c->coordinates.tableau, operands, count);
}

static bool write_active_ops(kj_ir *ir, const kj_active_part *part)
{
    kj_angle *angles = kj_allocate(part->steps.count, sizeof *angles); /* each plus 1 */
    bool ok = angles;
    for (size_t i = 0; ok && i < part->terms.count; i++) {
        kj_active_term term = part->terms.items[i];
        kj_angle own = term.negated ? kj_angle_negated(ir, term.angle) : term.angle;
        angles[term.step] = (angles[term.step] ? kj_angle_sum(ir, angles[term.step] - 1, own) : own) + 1;
        ok = angles[term.step];
    }
    ir->ops.count = ir->words.count = ir->bits = ir->variables = 0;
    ir->qubits = KJ_MAX(part->peak, 1);
    for (size_t i = 0; ok && i < part->steps.count; i++) {
        kj_operand operands[KJ_MAX_ACTIVE];
        uint32_t count = kj_spell_pauli(part->steps.items[i].axis, operands);
        ok = kj_ir_append(ir, KJ_OP_ROTATION, 0, operands, count, &(kj_angle){angles[i] - 1});
    }
    kj_free(angles);
    return ok;
}

kj_status kj_reduce_to_active(kj_ir *ir, const kj_lists *strings, bool whole, uint32_t limit,
                              kj_reduced_string *reduced, kj_error **error)
{
    conjugator c;
    kj_coordinates *coordinates = &c.coordinates;
    start(&c, ir, limit, 0);
    kj_status status = follow_all(&c, error);
    if (whole && is_going(&c))
        kj_run_pending(&c.agenda, NULL);
    for (size_t i = 0; is_going(&c) && i < kj_list_count(strings); i++) {
        kj_pauli *p = map_string(&c, strings, i);
        kj_run_pending(&c.agenda, p);
        if (whole)
            kj_activate(coordinates, p);
    }
    for (size_t i = 0; is_going(&c) && i < kj_list_count(strings); i++) {
        kj_wire sign;
        bool has_mean = kj_restrict_pauli(coordinates, map_string(&c, strings, i), &reduced[i].part, &sign);
        reduced[i].factor = !has_mean ? 0 : sign ? -1 : 1;
    }
    c.wires.failed |= is_going(&c) && !write_active_ops(ir, &coordinates->part);
    return finish(&c, status, error);
}
