/* inv @ and pow @, as rewrites of the ops that a gate has just expanded to. */
#include <math.h>
#include <string.h>

#include "frontend/qasm/elaborate/spectrum.h"
#include "frontend/qasm/reader.h"
#include "ir/angles.h"
#include "ir/gates.h"
#include "ir/inverse.h"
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

/* Moves the ops from `first` to the reader's `taken`. Their angles and matrices stay where they are. */
static kj_status take_ops(qasm_reader *reader, size_t first)
{
    kj_ir *ir = reader->ir, *taken = &reader->taken;
    taken->ops.count = taken->words.count = 0;
    for (size_t i = first; i < ir->ops.count; i++)
        if (!kj_ir_append_copy(taken, ir, &ir->ops.items[i]))
            return kj_out_of_memory(reader->error);
    for (size_t i = first; i < ir->ops.count; i++)
        ir->words.count = KJ_MIN(ir->words.count, ir->ops.items[i].first_word);
    ir->ops.count = first;
    return qasm_spend(reader, 4 * taken->ops.count + taken->words.count);
}

static kj_status too_many_ops(qasm_reader *reader)
{
    return qasm_refuse(reader, NULL,
                       "with this modifier, the circuit expands past the limit of %d operations", KJ_MAX_OPS);
}

/* A negated number becomes a number again, as it would be had the text said so. */
static kj_status fold_signs(qasm_reader *reader, const kj_op *op)
{
    kj_ir *ir = reader->ir;
    kj_angle *angles = kj_arguments(ir, op);
    for (uint32_t i = 0; i < kj_angle_count(op); i++) {
        kj_node node = ir->nodes.items[angles[i]];
        double value;
        if (node.kind == KJ_NODE_NEGATE && kj_ir_constant(ir, node.left, &value))
            KJ_TRY(kj_ir_number(ir, -value, &angles[i], reader->error));
    }
    return qasm_spend(reader, op->kind == KJ_OP_MATRIX
                                  ? 8 * kj_bit(2 * (op->operand_count - kj_control_count(ir, op)))
                                  : 8);
}

kj_status qasm_invert(qasm_reader *reader, size_t first)
{
    kj_ir *ir = reader->ir;
    KJ_TRY(take_ops(reader, first));
    for (size_t i = reader->taken.ops.count; i--;) {
        size_t made = ir->ops.count;
        if (!kj_ir_append_inverse(ir, &reader->taken, &reader->taken.ops.items[i]))
            return kj_out_of_memory(reader->error);
        if (ir->ops.count > KJ_MAX_OPS)
            return too_many_ops(reader);
        for (; made < ir->ops.count; made++)
            KJ_TRY(fold_signs(reader, &ir->ops.items[made]));
    }
    return KJ_OK;
}

static kj_status repeat(qasm_reader *reader, size_t first, double times)
{
    if (times < 0)
        KJ_TRY(qasm_invert(reader, first));
    KJ_TRY(take_ops(reader, first));
    const kj_ir *taken = &reader->taken;
    double total = (double)taken->ops.count * fabs(times);
    if (total > (double)(KJ_MAX_OPS - first))
        return too_many_ops(reader);
    KJ_TRY(qasm_spend(reader, (uint64_t)((double)taken->words.count * fabs(times))));
    for (size_t made = 0; made < (size_t)total; made += taken->ops.count)
        for (size_t i = 0; i < taken->ops.count; i++)
            if (!kj_ir_append_copy(reader->ir, taken, &taken->ops.items[i]))
                return kj_out_of_memory(reader->error);
    return KJ_OK;
}

/* For a gate that is exp(i a G): the change in a that turns an eigenvalue once around. Else 0. */
static double period_of(const kj_op *op)
{
    if (op->kind != KJ_OP_GATE)
        return op->kind == KJ_OP_PHASE ? 2 * KJ_PI : op->kind == KJ_OP_ROTATION ? 4 * KJ_PI : 0;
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

/* The eigenvalues of the named gates are roots of unity, and for those a whole exponent is reduced first,
 * or pow(2**50) @ x would multiply the rounding of pi by 2^50. */
static double phase_times(double phase, double exponent)
{
    const double order = 256 * 3 * 5 * 7, steps = phase / (2 * KJ_PI) * order;
    if (exponent != floor(exponent) || fabs(steps - round(steps)) > 1e-11)
        return phase * exponent;
    return remainder(round(steps) * fmod(exponent, order), order) / order * 2 * KJ_PI;
}

static kj_status emit_power(qasm_reader *reader, const kj_spectrum *spectrum, qasm_scalar exponent)
{
    size_t outer = reader->operands.count;
    if (!spectrum->qubit_count)
        return emit_phase(reader, exponent, spectrum->phases[0]);
    if (exponent.place == PLACE_KNOWN) {
        size_t size = spectrum->size;
        const double complex *vectors = spectrum->vectors;
        double complex *entries;
        KJ_TRY(QASM_NEW(reader, scratch, entries, size * size));
        for (size_t k = 0; k < size; k++) {
            double complex value = cexp(I * phase_times(spectrum->phases[k], exponent.word.real));
            for (size_t at = 0; at < size * size; at++)
                entries[at] += vectors[at / size * size + k] * value * conj(vectors[at % size * size + k]);
        }
        return emit_matrix(reader, outer, spectrum, entries);
    }
    KJ_TRY(emit_matrix(reader, outer, spectrum, spectrum->vectors));
    KJ_TRY(qasm_invert(reader, reader->ir->ops.count - 1));
    for (size_t k = 0; k < spectrum->size; k++) {
        KJ_TRY(set_operands(reader, outer, spectrum, &k));
        if (spectrum->phases[k] != 0)
            KJ_TRY(emit_phase(reader, exponent, spectrum->phases[k]));
    }
    return emit_matrix(reader, outer, spectrum, spectrum->vectors);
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
    uint32_t outer = (uint32_t)reader->operands.count;
    if (!is_short && kj_spectrum_plan(ir, first, outer, spectrum)) {
        KJ_TRY(qasm_spend(reader, spectrum->size * spectrum->size * (count + 16 * spectrum->size)));
        if (!kj_spectrum_find(ir, first, outer, spectrum))
            return kj_out_of_memory(reader->error);
        ir->ops.count = first;
        kj_status status = emit_power(reader, spectrum, exponent);
        kj_free(spectrum->vectors);
        reader->operands.count = outer;
        return status;
    }
    if (is_whole)
        return repeat(reader, first, exponent.word.real);
    return qasm_fail(reader, NULL,
                     "a power that is not a known integer needs a single rotation, or a gate on at most %d "
                     "qubits whose angles are known",
                     KJ_MAX_SPECTRUM_QUBITS);
}
