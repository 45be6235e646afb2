/* inv @ and pow @, as rewrites of the GATE and MATRIX ops that a gate has just expanded to. */
#include <math.h>
#include <string.h>

#include "frontend/qasm/reader.h"
#include "frontend/qasm/spectrum.h"
#include "ir/angles.h"
#include "ir/gates.h"
#include "support/bits.h"

/* A whole power that would take more ops than this is found from the spectrum, if it can be. */
enum { MAX_REPEATED_OPS = 4096 };

static const kj_gate *gate_called(const char *name)
{
    return kj_gate_find(name, strlen(name));
}

static bool is_based_on(const kj_gate *gate, const char *name)
{
    return gate->matrix == gate_called(name)->matrix;
}

/* Appends the op's words again, so that a copy of it can be changed. */
static kj_status copy_words(qasm_reader *reader, kj_op *op, uint32_t argument_room)
{
    kj_ir *ir = reader->ir;
    size_t count = op->operand_count + kj_argument_count(op);
    KJ_TRY(qasm_spend(reader, count + 1));
    if (ir->words.count + count + argument_room >= UINT32_MAX ||
        !KJ_RESERVE(ir->words, count + argument_room + 1))
        return kj_out_of_memory(reader->error);
    memcpy(ir->words.items + ir->words.count, kj_operands(ir, op), count * sizeof(uint32_t));
    op->first_word = (uint32_t)ir->words.count;
    ir->words.count += count + argument_room;
    return KJ_OK;
}

static kj_status invert_matrix(qasm_reader *reader, const kj_op *op)
{
    size_t size = kj_bit(op->operand_count - kj_control_count(reader->ir, op));
    double *entries = reader->ir->numbers.items + *kj_arguments(reader->ir, op);
    KJ_TRY(qasm_spend(reader, size * size));
    for (size_t row = 0; row < size; row++) {
        for (size_t column = 0; column <= row; column++) {
            double *a = entries + 2 * (row * size + column), *b = entries + 2 * (column * size + row);
            double real = a[0], imaginary = a[1];
            a[0] = b[0];
            a[1] = -b[1];
            b[0] = real;
            b[1] = -imaginary;
        }
    }
    return KJ_OK;
}

/* For a gate without angles whose inverse has no name. */
static kj_status become_matrix(qasm_reader *reader, kj_op *op)
{
    kj_ir *ir = reader->ir;
    const kj_gate *gate = &kj_gates[op->variant];
    double complex *entries;
    size_t count = kj_bit(2 * gate->targets);
    KJ_TRY(QASM_NEW(reader, scratch, entries, count));
    gate->matrix(NULL, entries);
    KJ_TRY(copy_words(reader, op, 1));
    kj_operand *own = kj_operands(ir, op) + op->operand_count - gate->controls - gate->targets;
    for (uint32_t i = 0; i < gate->controls; i++)
        own[i] = kj_make_operand(kj_qubit_of(own[i]), KJ_ROLE_IF_ONE);
    op->kind = KJ_OP_MATRIX;
    op->variant = 0;
    *kj_arguments(ir, op) = (uint32_t)ir->numbers.count;
    return KJ_APPEND(ir->numbers, (double *)entries, 2 * count) ? KJ_OK : kj_out_of_memory(reader->error);
}

static kj_status invert_fixed_gate(qasm_reader *reader, kj_op *op)
{
    static const char *const pairs[][2] = {{"s", "sdg"}, {"t", "tdg"}, {"sx", "sxdg"}, {"cs", "csdg"}};
    const kj_gate *gate = &kj_gates[op->variant];
    for (size_t i = 0; i < 2 * KJ_LENGTH(pairs); i++) {
        if (!strcmp(gate->name, pairs[i / 2][i % 2])) {
            op->variant = (uint16_t)(gate_called(pairs[i / 2][1 - i % 2]) - kj_gates);
            return KJ_OK;
        }
    }
    static const char *const involutions[] = {"x", "h", "z", "y", "swap", "id", "ecr", "rccx"};
    for (size_t i = 0; i < KJ_LENGTH(involutions); i++)
        if (is_based_on(gate, involutions[i]))
            return KJ_OK;
    KJ_TRY(become_matrix(reader, op));
    return invert_matrix(reader, op);
}

static kj_status invert_op(qasm_reader *reader, kj_op *op)
{
    kj_ir *ir = reader->ir;
    if (op->kind == KJ_OP_MATRIX)
        return invert_matrix(reader, op);
    const kj_gate *gate = &kj_gates[op->variant];
    if (!gate->angles)
        return invert_fixed_gate(reader, op);
    if (is_based_on(gate, "u2")) {
        KJ_TRY(copy_words(reader, op, 1));
        op->variant = (uint16_t)(gate_called("u3") - kj_gates);
        memmove(kj_arguments(ir, op) + 1, kj_arguments(ir, op), 2 * sizeof(kj_angle));
        KJ_TRY(kj_ir_number(ir, KJ_PI / 2, kj_arguments(ir, op), reader->error));
    }
    kj_angle *angles = kj_arguments(ir, op);
    uint32_t negated = is_based_on(gate, "r") ? 1 : kj_angle_count(op);
    for (uint32_t i = 0; i < negated; i++)
        KJ_TRY(kj_ir_apply(ir, KJ_NODE_NEGATE, angles[i], 0, &angles[i], reader->error));
    if (negated >= 3) {
        kj_angle phi = angles[1];
        angles[1] = angles[2];
        angles[2] = phi;
    }
    return KJ_OK;
}

kj_status qasm_invert(qasm_reader *reader, size_t first)
{
    kj_op *ops = reader->ir->ops.items;
    size_t end = reader->ir->ops.count;
    KJ_TRY(qasm_spend(reader, 12 * (end - first)));
    for (size_t i = first; i < end; i++)
        KJ_TRY(invert_op(reader, &ops[i]));
    for (; first + 1 < end; first++, end--) {
        kj_op swapped = ops[first];
        ops[first] = ops[end - 1];
        ops[end - 1] = swapped;
    }
    return KJ_OK;
}

static kj_status copy_op(qasm_reader *reader, kj_op op)
{
    kj_ir *ir = reader->ir;
    KJ_TRY(copy_words(reader, &op, 0));
    if (op.kind == KJ_OP_MATRIX) {
        size_t count = 2 * kj_bit(2 * (op.operand_count - kj_control_count(ir, &op)));
        KJ_TRY(qasm_spend(reader, 4 * count));
        if (!KJ_RESERVE(ir->numbers, count))
            return kj_out_of_memory(reader->error);
        memcpy(ir->numbers.items + ir->numbers.count, ir->numbers.items + *kj_arguments(ir, &op),
               count * sizeof(double));
        *kj_arguments(ir, &op) = (uint32_t)ir->numbers.count;
        ir->numbers.count += count;
    }
    return KJ_PUSH(ir->ops, op) ? KJ_OK : kj_out_of_memory(reader->error);
}

static kj_status repeat(qasm_reader *reader, size_t first, double times)
{
    kj_ir *ir = reader->ir;
    double total = (double)first + (double)(ir->ops.count - first) * fabs(times);
    if (total > KJ_MAX_OPS)
        return qasm_refuse(
            reader, NULL, "with this power, the circuit expands past the limit of %d operations", KJ_MAX_OPS);
    if (times < 0)
        KJ_TRY(qasm_invert(reader, first));
    for (size_t i = first; ir->ops.count < (size_t)total; i++)
        KJ_TRY(copy_op(reader, ir->ops.items[i]));
    ir->ops.count = (size_t)total;
    return KJ_OK;
}

/* For a gate that is exp(i a G): the change in a that turns an eigenvalue once around. Else 0. */
static double period_of(const kj_op *op)
{
    if (op->kind != KJ_OP_GATE)
        return 0;
    const kj_gate *gate = &kj_gates[op->variant];
    if (is_based_on(gate, "p") || is_based_on(gate, "gphase"))
        return 2 * KJ_PI;
    return gate->angles == 1 || is_based_on(gate, "r") ? 4 * KJ_PI : 0;
}

/* Moves an angle into (-period / 2, period / 2], where its eigenvalues are on the principal branch. */
static kj_status make_principal(qasm_reader *reader, qasm_scalar *angle, double period)
{
    if (angle->place == PLACE_KNOWN) {
        angle->word.real -= period * ceil(angle->word.real / period - 0.5 - 1e-12);
        return KJ_OK;
    }
    KJ_TRY(qasm_real(reader, KJ_NODE_MULTIPLY, angle, qasm_known_real(KJ_PI / period)));
    KJ_TRY(qasm_real(reader, KJ_NODE_TAN, angle, *angle));
    KJ_TRY(qasm_real(reader, KJ_NODE_ATAN, angle, *angle));
    return qasm_real(reader, KJ_NODE_MULTIPLY, angle, qasm_known_real(period / KJ_PI));
}

static kj_status emit_phase(qasm_reader *reader, qasm_scalar exponent, double phase)
{
    kj_angle angle;
    KJ_TRY(qasm_real(reader, KJ_NODE_MULTIPLY, &exponent, qasm_known_real(phase)));
    KJ_TRY(qasm_to_angle(reader, exponent, &angle));
    return kj_ir_add(reader->ir, KJ_OP_GATE, (uint32_t)(gate_called("gphase") - kj_gates),
                     reader->operands.items, (uint32_t)reader->operands.count, &angle, reader->error);
}

/* Gives the spectrum's qubits, after the `outer` controls, as targets or as controls on `pattern`. */
static kj_status set_operands(qasm_reader *reader, size_t outer, const kj_spectrum *spectrum,
                              const size_t *pattern)
{
    reader->operands.count = outer;
    for (uint32_t i = 0; i < spectrum->qubit_count; i++) {
        kj_role role = !pattern ? KJ_ROLE_TARGET : *pattern >> i & 1 ? KJ_ROLE_IF_ONE : KJ_ROLE_IF_ZERO;
        if (!KJ_PUSH(reader->operands, kj_make_operand(spectrum->qubits[i], role)))
            return kj_out_of_memory(reader->error);
    }
    return KJ_OK;
}

static kj_status emit_matrix(qasm_reader *reader, size_t outer, const kj_spectrum *spectrum,
                             const double complex *entries)
{
    KJ_TRY(set_operands(reader, outer, spectrum, NULL));
    return kj_ir_add_matrix(reader->ir, (const double *)entries, 2 * spectrum->size * spectrum->size,
                            reader->operands.items, (uint32_t)reader->operands.count, reader->error);
}

static kj_status emit_known_power(qasm_reader *reader, size_t outer, const kj_spectrum *spectrum,
                                  double exponent)
{
    size_t size = spectrum->size;
    const double complex *vectors = spectrum->vectors;
    double complex *entries;
    KJ_TRY(QASM_NEW(reader, scratch, entries, size * size));
    for (size_t k = 0; k < size; k++) {
        double complex value = cexp(I * exponent * spectrum->phases[k]);
        for (size_t at = 0; at < size * size; at++)
            entries[at] += vectors[at / size * size + k] * value * conj(vectors[at % size * size + k]);
    }
    return emit_matrix(reader, outer, spectrum, entries);
}

static kj_status emit_power(qasm_reader *reader, const kj_spectrum *spectrum, qasm_scalar exponent)
{
    size_t outer = reader->operands.count;
    if (!spectrum->qubit_count)
        return emit_phase(reader, exponent, spectrum->phases[0]);
    if (exponent.place == PLACE_KNOWN)
        return emit_known_power(reader, outer, spectrum, exponent.word.real);
    KJ_TRY(emit_matrix(reader, outer, spectrum, spectrum->vectors));
    KJ_TRY(qasm_invert(reader, reader->ir->ops.count - 1));
    for (size_t k = 0; k < spectrum->size; k++) {
        KJ_TRY(set_operands(reader, outer, spectrum, &k));
        if (spectrum->phases[k] != 0)
            KJ_TRY(emit_phase(reader, exponent, spectrum->phases[k]));
    }
    return emit_matrix(reader, outer, spectrum, spectrum->vectors);
}

static kj_status raise_by_spectrum(qasm_reader *reader, size_t first, kj_spectrum *spectrum,
                                   qasm_scalar exponent)
{
    kj_ir *ir = reader->ir;
    size_t outer = reader->operands.count, size = spectrum->size;
    KJ_TRY(qasm_spend(reader, size * size * (ir->ops.count - first + 16 * size)));
    if (!kj_spectrum_find(ir, first, (uint32_t)outer, spectrum))
        return kj_out_of_memory(reader->error);
    ir->ops.count = first;
    kj_status status = emit_power(reader, spectrum, exponent);
    kj_free(spectrum->vectors);
    reader->operands.count = outer;
    return status;
}

kj_status qasm_raise(qasm_reader *reader, size_t first, qasm_scalar exponent)
{
    kj_ir *ir = reader->ir;
    size_t count = ir->ops.count - first;
    if (!count)
        return KJ_OK;
    bool is_whole = exponent.place == PLACE_KNOWN && exponent.word.real == floor(exponent.word.real);
    const kj_op *op = &ir->ops.items[first];
    double period = count == 1 ? period_of(op) : 0;
    if (period > 0) {
        qasm_scalar angle = {PLACE_ANGLE, {.bits = *kj_arguments(ir, op)}};
        if (kj_ir_constant(ir, (kj_angle)angle.word.bits, &angle.word.real))
            angle.place = PLACE_KNOWN;
        if (!is_whole)
            KJ_TRY(make_principal(reader, &angle, period));
        /* A rotation by 2 pi is -1, and both its eigenvalues are on the same side of the cut. */
        if (is_whole || angle.place != PLACE_KNOWN || angle.word.real < 2 * KJ_PI - 1e-9) {
            KJ_TRY(qasm_real(reader, KJ_NODE_MULTIPLY, &angle, exponent));
            return qasm_to_angle(reader, angle, kj_arguments(ir, op));
        }
    }
    kj_spectrum *spectrum;
    KJ_TRY(QASM_NEW(reader, scratch, spectrum, 1));
    bool is_short =
        is_whole && fabs(exponent.word.real) * (double)count <= KJ_MAX(MAX_REPEATED_OPS, (double)count);
    if (!is_short && kj_spectrum_plan(ir, first, (uint32_t)reader->operands.count, spectrum))
        return raise_by_spectrum(reader, first, spectrum, exponent);
    if (is_whole)
        return repeat(reader, first, exponent.word.real);
    return qasm_fail(reader, NULL,
                     "a power that is not a known integer needs a single rotation, or a gate on at most %d "
                     "qubits whose angles are known",
                     KJ_MAX_SPECTRUM_QUBITS);
}
