#include "passes/noise/unravel.h"

#include "ir/angles.h"
#include "ir/channels.h"
#include "ir/structure.h"
#include "passes/optimize/lower.h"
#include "support/bits.h"

typedef struct unraveller {
    kj_unravelling *u;
    kj_pauli_frame possible; /* what the frame may hold */
    bool failed;
} unraveller;

/* Returns the cue's first element. */
static uint32_t add_cue(unraveller *w, kj_cue_kind kind, uint32_t argument, kj_pauli_frame masks,
                        uint32_t elements)
{
    kj_ir *ir = &w->u->ir;
    w->failed |= !KJ_PUSH(w->u->script,
                          (kj_cue){kind, argument, (uint32_t)ir->ops.count, ir->elements, masks.x, masks.z});
    ir->elements += elements;
    return ir->elements - elements;
}

static void append(unraveller *w, kj_op_kind kind, uint32_t variant, const kj_operand *operands,
                   uint32_t count, uint32_t argument)
{
    w->failed = w->failed || argument == KJ_NO_ANGLE ||
                !kj_ir_append(&w->u->ir, kind, variant, operands, count, &argument);
}

static void flush(unraveller *w, kj_pauli_frame wanted)
{
    wanted = (kj_pauli_frame){wanted.x & w->possible.x, wanted.z & w->possible.z};
    KJ_EACH_BIT (qubit, wanted.x | wanted.z) {
        kj_pauli_frame own = {wanted.x & kj_bit(qubit), wanted.z & kj_bit(qubit)};
        kj_operand operand = kj_make_operand((uint32_t)qubit, own.x ? KJ_ROLE_TARGET : KJ_ROLE_SELECT);
        append(w, KJ_OP_MAP, KJ_REAL, &operand, 1, add_cue(w, KJ_CUE_FLUSH, 0, own, own.x ? 8 : 4));
    }
    w->possible = (kj_pauli_frame){w->possible.x & ~wanted.x, w->possible.z & ~wanted.z};
}

static void add_turn(unraveller *w, kj_op_kind kind, const kj_operand *operands, uint32_t count,
                     kj_angle angle, kj_pauli_frame axis)
{
    w->failed |= angle == KJ_NO_ANGLE;
    append(w, kind, 0, operands, count,
           kj_angle_element(&w->u->ir, add_cue(w, KJ_CUE_ANGLE, angle, axis, 1)));
}

/* Up to a global phase, it is three rotations, which the frame can pass. */
static void add_controlled_phase(unraveller *w, const kj_operand *controls, kj_angle angle)
{
    kj_ir *source = &w->u->source;
    kj_angle half = kj_angle_halved(source, angle), negated = kj_angle_negated(source, half);
    for (uint32_t subset = 1; subset < 4; subset++) {
        kj_operand operands[2];
        kj_pauli_frame axis = {0};
        bool positive = false;
        KJ_EACH_BIT (i, subset) {
            operands[kj_count_bits(axis.z)] = kj_make_operand(kj_qubit_of(controls[i]), KJ_ROLE_Z);
            axis.z |= kj_bit(kj_qubit_of(controls[i]));
            positive ^= kj_role_of(controls[i]) == KJ_ROLE_IF_ONE;
        }
        add_turn(w, KJ_OP_ROTATION, operands, kj_count_bits(subset), positive ? half : negated, axis);
    }
}

static void add_gate(unraveller *w, const kj_op *op)
{
    const kj_ir *source = &w->u->source;
    const kj_operand *operands = kj_operands(source, op);
    kj_pauli_frame axis = {0};
    uint64_t controls = 0;
    for (uint32_t i = 0; i < op->operand_count; i++) {
        uint64_t bit = kj_bit(kj_qubit_of(operands[i]));
        controls |= kj_is_control(operands[i]) ? bit : 0;
        axis.x |= kj_flips(operands[i]) ? bit : 0;
        axis.z |= kj_reads(operands[i]) && !kj_is_control(operands[i]) ? bit : 0;
    }
    uint32_t argument = kj_argument_count(op) ? *kj_arguments(source, op) : 0,
             count = kj_count_bits(controls);
    int fixed = kj_angle_count(op) ? kj_angle_class(source, argument) : KJ_GENERIC;
    bool is_phase = op->kind == KJ_OP_PHASE, is_plain = is_phase ? count < 2 : kj_angle_count(op) && !count;
    if (is_phase && count == 1)
        axis.z = controls;
    if (is_plain && fixed != KJ_GENERIC && fixed % KJ_QUARTER_TURN == 0) {
        if (fixed % KJ_HALF_TURN && (w->possible.x & axis.z || w->possible.z & axis.x)) {
            add_cue(w, KJ_CUE_TURN, 0, axis, 0);
            w->possible = (kj_pauli_frame){w->possible.x | axis.x, w->possible.z | axis.z};
        }
    } else if (op->kind == KJ_OP_FLIP && count == 1) {
        add_cue(w, KJ_CUE_CX, 0, (kj_pauli_frame){controls, axis.x}, 0);
        w->possible.x |= w->possible.x & controls ? axis.x : 0;
        w->possible.z |= w->possible.z & axis.x ? controls : 0;
    } else if (is_phase && count == 2 && fixed % KJ_TURN == KJ_HALF_TURN) {
        add_cue(w, KJ_CUE_CZ, 0, (kj_pauli_frame){controls & -controls, controls & (controls - 1)}, 0);
        w->possible.z |= w->possible.x & controls ? controls : 0;
    } else if (is_phase && count == 2 && w->possible.x & controls) {
        add_controlled_phase(w, operands, argument);
        return;
    } else if (kj_angle_count(op)) {
        flush(w, (kj_pauli_frame){is_plain ? 0 : controls, 0});
        add_turn(w, op->kind, operands, op->operand_count, argument, axis);
        return;
    } else if (op->kind != KJ_OP_FLIP || count) {
        flush(w, (kj_pauli_frame){axis.z | controls, axis.x});
    }
    append(w, op->kind, op->variant, operands, op->operand_count,
           kj_angle_count(op) ? kj_angle_eighths(&w->u->ir, fixed) : argument);
}

static void add_channel(unraveller *w, uint32_t index)
{
    const kj_op *op = &w->u->source.ops.items[index];
    const kj_operand *operands = kj_operands(&w->u->source, op);
    uint64_t qubits = 0;
    for (uint32_t i = 0; i < op->operand_count; i++)
        qubits |= kj_bit(kj_qubit_of(operands[i]));
    kj_pauli_frame both = {qubits, qubits};
    if (op->kind == KJ_OP_KRAUS) {
        flush(w, both);
        append(w, KJ_OP_MAP, 0, operands, op->operand_count,
               add_cue(w, KJ_CUE_CHANNEL, index, both, 2U << 2 * op->operand_count));
        return;
    }
    uint32_t element = add_cue(w, KJ_CUE_CHANNEL, index, both, op->kind == KJ_OP_RELAX ? 4 : 0);
    if (op->kind == KJ_OP_RELAX)
        append(w, KJ_OP_MAP, KJ_REAL, &(kj_operand){kj_make_operand(kj_qubit_of(*operands), KJ_ROLE_SELECT)},
               1, element);
    w->possible = (kj_pauli_frame){w->possible.x | qubits, w->possible.z | qubits};
}

static void mark_trailing(const kj_ir *ir, bool *trails)
{
    uint64_t used = 0;
    for (size_t i = ir->ops.count; i--;) {
        const kj_op *op = &ir->ops.items[i];
        uint64_t qubits = 0;
        for (uint32_t k = 0; op->kind != KJ_OP_MEASURE && k < op->operand_count; k++)
            qubits |= kj_bit(kj_qubit_of(kj_operands(ir, op)[k]));
        trails[i] = kj_is_noise(op) && op->kind != KJ_OP_KRAUS && !(qubits & used);
        used |= trails[i] ? 0 : qubits;
    }
}

bool kj_unravel(const kj_ir *circuit, kj_unravelling *u)
{
    unraveller w = {.u = u};
    bool *trails = kj_ir_clone(circuit, &u->source) && kj_lower(&u->source, 0) &&
                           KJ_APPEND(u->ir.numbers, circuit->numbers.items, circuit->numbers.count)
                       ? kj_allocate(u->source.ops.count, sizeof *trails)
                       : NULL;
    if (!trails)
        return false;
    u->ir.qubits = circuit->qubits;
    mark_trailing(&u->source, trails);
    add_cue(&w, KJ_CUE_TURN, 0, (kj_pauli_frame){0}, 0); /* so that the first cue has the first op */
    for (uint32_t i = 0; i < u->source.ops.count; i++) {
        if (kj_is_unitary(&u->source.ops.items[i]))
            add_gate(&w, &u->source.ops.items[i]);
        else if (kj_is_noise(&u->source.ops.items[i]) && !trails[i])
            add_channel(&w, i);
    }
    u->body_cues = (uint32_t)u->script.count;
    for (uint32_t i = 0; i < u->source.ops.count; i++)
        if (trails[i])
            add_channel(&w, i);
    flush(&w, w.possible);
    add_cue(&w, KJ_CUE_TURN, 0, (kj_pauli_frame){0}, 0);
    kj_free(trails);
    return !w.failed;
}

void kj_unravelling_release(kj_unravelling *u)
{
    kj_ir_release(&u->source);
    kj_ir_release(&u->ir);
    kj_free(u->script.items);
}
