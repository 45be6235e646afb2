/* Applying gates: broadcasting over registers, controls, and inlining definitions. */
#include <inttypes.h>
#include <math.h>

#include "frontend/qasm/reader.h"
#include "ir/gates.h"
#include "ir/verify.h"

typedef struct modifier {
    const qasm_node *node;
    uint32_t controls;
    qasm_scalar exponent;
} modifier;

typedef struct application {
    const qasm_node *node;
    qasm_selection *operands; /* a step of 0 repeats a single qubit */
    qasm_scalar *angles;
    modifier *modifiers;
    uint32_t modifier_count, controls, repeats;
} application;

static kj_status resolve_operands(qasm_reader *reader, application *call)
{
    KJ_TRY(QASM_NEW(reader, scratch, call->operands, call->node->count));
    qasm_selection *next = call->operands;
    bool has_register = false;
    call->repeats = 1;
    QASM_EACH (operand, call->node->b) {
        qasm_reference qubits;
        KJ_TRY(qasm_resolve_qubits(reader, operand, &qubits));
        *next++ =
            qubits.is_register ? qubits.items : (qasm_selection){.first = qasm_selected(&qubits.items, 0)};
        if (!qubits.is_register)
            continue;
        if (has_register && qubits.items.count != call->repeats)
            return qasm_fail(reader, operand->at,
                             "this register has %u qubit%s, but the one before it has %u", qubits.items.count,
                             qasm_plural(qubits.items.count), call->repeats);
        has_register = true;
        call->repeats = qubits.items.count;
    }
    return KJ_OK;
}

/* Within a gate, all that is unknown is an angle expression, so that its body is nothing but gates. */
static kj_status evaluate_real(qasm_reader *reader, const qasm_node *node, qasm_scalar *real)
{
    KJ_TRY(qasm_evaluate_as(reader, node, KIND_FLOAT, real));
    if (real->place == PLACE_ANGLE || (real->place == PLACE_KNOWN && __builtin_isfinite(real->word.real)))
        return KJ_OK;
    kj_angle angle;
    KJ_TRY(qasm_to_angle(reader, *real, &angle));
    *real = (qasm_scalar){PLACE_ANGLE, {.bits = angle}};
    return KJ_OK;
}

static kj_status evaluate_modifiers(qasm_reader *reader, application *call)
{
    const qasm_node *node = call->node;
    KJ_TRY(QASM_NEW(reader, scratch, call->modifiers, qasm_length(node->c)));
    QASM_EACH (source, node->c) {
        modifier *made = &call->modifiers[call->modifier_count++];
        int64_t controls = source->operation == WORD_CTRL || source->operation == WORD_NEGCTRL;
        if (source->operation == WORD_POW)
            KJ_TRY(evaluate_real(reader, source->a, &made->exponent));
        else if (source->a)
            KJ_TRY(qasm_known_integer(reader, source->a, "the number of controls", &controls));
        /* From here on a double has only even numbers, so the exponent may not be the one in the text. */
        if (made->exponent.place == PLACE_KNOWN && fabs(made->exponent.word.real) >= 0x1p53)
            return qasm_refuse(reader, source->at, "a power must be smaller than 2^53");
        if (controls < 0 || controls > node->count - call->controls)
            return qasm_fail(reader, source->at,
                             "this takes %" PRId64 " control%s, but %u qubits are left for it", controls,
                             qasm_plural((uint64_t)controls), node->count - call->controls);
        made->node = source;
        made->controls = (uint32_t)controls;
        call->controls += made->controls;
    }
    uint32_t wanted = call->controls + node->gate->qubits;
    if (node->gate->qubits && node->count != wanted)
        return qasm_fail(reader, node->at, "with its controls, '%s' acts on %u qubit%s, but %u %s given",
                         node->gate->name, wanted, qasm_plural(wanted), node->count,
                         node->count == 1 ? "was" : "were");
    return KJ_OK;
}

static kj_status push_operand(qasm_reader *reader, uint32_t qubit, kj_role role)
{
    return KJ_PUSH(reader->operands, kj_make_operand(qubit, role)) ? KJ_OK : kj_out_of_memory(reader->error);
}

static kj_status emit_built_in(qasm_reader *reader, const application *call)
{
    const kj_gate *gate = call->node->gate->built_in;
    kj_angle angles[KJ_MAX_GATE_ANGLES];
    for (uint32_t i = 0; i < gate->angles; i++)
        KJ_TRY(qasm_to_angle(reader, call->angles[i], &angles[i]));
    return kj_ir_add(reader->ir, KJ_OP_GATE, (uint32_t)(gate - kj_gates), reader->operands.items,
                     (uint32_t)reader->operands.count, angles, reader->error);
}

static kj_status expand(qasm_reader *reader, const application *call)
{
    const qasm_gate *gate = call->node->gate;
    qasm_scope scope = qasm_enter_scope(reader);
    reader->call++;
    reader->gate_calls++;
    reader->modifiers += call->modifier_count;
    qasm_reference angle = {.space = SPACE_VALUE, .read_only = true, .type.kind = KIND_FLOAT};
    const qasm_scalar *given = call->angles;
    QASM_EACH (name, gate->definition->a) {
        angle.value = qasm_value_of(KIND_FLOAT, 0, *given++);
        KJ_TRY(qasm_bind(reader, name->symbol, &angle));
    }
    reader->operands.count -= gate->qubits;
    size_t target = reader->operands.count;
    qasm_reference qubit = {.space = SPACE_QUBITS, .items.count = 1};
    QASM_EACH (name, gate->definition->b) {
        qubit.items.first = kj_qubit_of(reader->operands.items[target++]);
        KJ_TRY(qasm_bind(reader, name->symbol, &qubit));
    }
    KJ_TRY(qasm_elaborate_list(reader, gate->definition->c));
    reader->modifiers -= call->modifier_count;
    reader->gate_calls--;
    reader->call--;
    qasm_leave_scope(reader, &scope);
    return KJ_OK;
}

static kj_status apply_once(qasm_reader *reader, const application *call, uint32_t repeat)
{
    const qasm_gate *gate = call->node->gate;
    size_t outer = reader->operands.count, first = reader->ir->ops.count;
    qasm_mark(reader, call->node->at);
    const qasm_selection *operand = call->operands;
    for (const modifier *m = call->modifiers; m < call->modifiers + call->modifier_count; m++)
        for (uint32_t i = 0; i < m->controls; i++)
            KJ_TRY(push_operand(reader, qasm_selected(operand++, repeat),
                                m->node->operation == WORD_CTRL ? KJ_ROLE_IF_ONE : KJ_ROLE_IF_ZERO));
    for (uint32_t i = 0; i < gate->qubits; i++)
        KJ_TRY(push_operand(reader, qasm_selected(operand++, repeat), KJ_ROLE_TARGET));
    /* Controls are copied into every op under them. */
    KJ_TRY(qasm_spend(reader, reader->operands.count));

    if (!gate->built_in || reader->assumptions) {
        kj_status status = kj_verify_distinct(reader->operands.items, (uint32_t)reader->operands.count,
                                              gate->name, reader->assumptions ? NULL : reader->error);
        if (status != KJ_OK && !reader->assumptions)
            return status;
        if (status != KJ_OK) {
            reader->operands.count = outer;
            return status == KJ_INVALID ? qasm_emit_control(reader, KJ_CONTROL_CLASH, 0)
                                        : kj_out_of_memory(reader->error);
        }
    }
    KJ_TRY(gate->built_in ? emit_built_in(reader, call) : expand(reader, call));
    /* Controls commute with the other modifiers, which apply from the innermost. */
    reader->operands.count = outer + call->controls;
    for (uint32_t i = call->modifier_count; i-- > 0;) {
        const modifier *m = &call->modifiers[i];
        qasm_mark(reader, m->node->at);
        if (m->node->operation == WORD_INV)
            KJ_TRY(qasm_invert(reader, first));
        else if (m->node->operation == WORD_POW)
            KJ_TRY(qasm_raise(reader, first, m->exponent));
    }
    reader->operands.count = outer;
    return KJ_OK;
}

kj_status qasm_apply(qasm_reader *reader, const qasm_node *node)
{
    application call = {.node = node};
    KJ_TRY(resolve_operands(reader, &call));
    KJ_TRY(QASM_NEW(reader, scratch, call.angles, node->gate->angles));
    qasm_scalar *angle = call.angles;
    QASM_EACH (source, node->a)
        KJ_TRY(evaluate_real(reader, source, angle++));
    if (node->c)
        KJ_TRY(evaluate_modifiers(reader, &call));
    if (node->gate->least_ops * call.repeats > (double)(KJ_MAX_OPS - reader->ir->ops.count))
        return qasm_refuse(reader, node->at, "with this, the circuit expands past the limit of %d operations",
                           KJ_MAX_OPS);
    /* A global phase may name qubits, but it happens once. */
    if (!node->gate->qubits && !call.controls)
        call.repeats = 1;
    for (uint32_t repeat = 0; repeat < call.repeats && !reader->flow; repeat++)
        KJ_TRY(apply_once(reader, &call, repeat));
    return KJ_OK;
}

/* In Braket's matrices the first qubit is the most significant. */
kj_status qasm_apply_unitary(qasm_reader *reader, const qasm_node *node)
{
    size_t outer = reader->operands.count, length = 0;
    QASM_EACH (operand, node->b) {
        qasm_reference qubits;
        KJ_TRY(qasm_resolve_qubits(reader, operand, &qubits));
        for (uint32_t i = 0; i < qubits.items.count && reader->operands.count - outer <= KJ_MAX_MATRIX_QUBITS;
             i++)
            KJ_TRY(push_operand(reader, qasm_selected(&qubits.items, i), KJ_ROLE_TARGET));
    }
    kj_operand *operands = reader->operands.items;
    for (size_t low = outer, high = reader->operands.count; low + 1 < high; low++, high--) {
        kj_operand swapped = operands[low];
        operands[low] = operands[high - 1];
        operands[high - 1] = swapped;
    }
    double *matrix;
    KJ_TRY(QASM_NEW(reader, scratch, matrix, 2 * (size_t)qasm_length(node->a)));
    QASM_EACH (entry, node->a) {
        qasm_value value;
        KJ_TRY(qasm_evaluate(reader, entry, &value));
        KJ_TRY(qasm_cast(reader, &value, (qasm_type){KIND_COMPLEX, 0}));
        if (value.parts[0].place != PLACE_KNOWN || value.parts[1].place != PLACE_KNOWN)
            return qasm_fail(reader, entry->at, "a matrix must be known before the circuit runs");
        matrix[length++] = value.parts[0].word.real;
        matrix[length++] = value.parts[1].word.real;
    }
    qasm_mark(reader, node->at);
    KJ_TRY(qasm_spend(reader, length * node->count / 16));
    uint32_t count = (uint32_t)reader->operands.count;
    reader->operands.count = outer;
    return kj_ir_add_matrix(reader->ir, matrix, length, operands, count, reader->error);
}
