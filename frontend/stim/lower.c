/* From Stim's instructions to ops. Each result is the next classical bit. A result that no qubit holds, such
 * as a herald, is measured from a SPARE qubit after the file's own, which is 0 between instructions. */
#include <math.h>
#include <string.h>

#include "frontend/stim/reader.h"
#include "ir/angles.h"
#include "ir/channels.h"
#include "ir/classical.h"
#include "ir/gates.h"
#include "support/bits.h"

enum { MAX_ARGUMENTS = 15 };
/* The circuit's variables. The second says whether a chain of correlated errors has struck. */
enum { CONDITION, HAS_STRUCK, VARIABLES };

typedef struct stim_lowering {
    const kj_source *source;
    const stim_file *file;
    kj_ir *ir;
    kj_error **error;
    const stim_instruction *at;
    kj_angle angles[MAX_ARGUMENTS]; /* of its arguments */
    kj_words product;               /* of Paulis, as operands */
    uint8_t *letters;               /* by qubit; 0 between products */
    kj_words included, owners;      /* the bits of observables, and whose each is */
    uint32_t observables;
} stim_lowering;

static kj_operand on(uint32_t qubit)
{
    return kj_make_operand(qubit, KJ_ROLE_TARGET);
}

static uint32_t spare_qubit(const stim_lowering *l)
{
    l->ir->qubits = l->file->qubits + 1;
    return l->file->qubits;
}

static kj_status add_gates(const stim_lowering *l, const char *body, uint32_t first, uint32_t second)
{
    while (*body) {
        size_t length = strcspn(body, "+-@01");
        const kj_gate *gate = kj_gate_find(body, length);
        body += length;
        kj_angle quarter = *body == '+' || *body == '-' ? kj_angle_eighths(l->ir, *body == '+' ? 4 : -4) : 0;
        const kj_angle *angles = *body == '@' ? l->angles : &quarter;
        kj_operand operands[2];
        uint32_t count = 0;
        for (body += gate->angles > 0; count < KJ_LENGTH(operands) && (*body == '0' || *body == '1'); body++)
            operands[count++] = on(*body == '0' ? first : second);
        if (quarter == KJ_NO_ANGLE)
            return kj_out_of_memory(l->error);
        KJ_TRY(kj_ir_add(l->ir, KJ_OP_GATE, (uint32_t)(gate - kj_gates), operands, count, angles, l->error));
        body += *body == ' ';
    }
    return KJ_OK;
}

static kj_status add_pauli(const stim_lowering *l, kj_operand pauli)
{
    static const char *const gates[] = {[KJ_ROLE_X] = "x0", [KJ_ROLE_Y] = "y0", [KJ_ROLE_Z] = "z0"};
    return add_gates(l, gates[kj_role_of(pauli)], kj_qubit_of(pauli), 0);
}

static kj_operand pauli_on(uint32_t qubit, char letter)
{
    return kj_make_operand(qubit, (kj_role)(KJ_ROLE_X + letter - 'X'));
}

static kj_status add_reset(const stim_lowering *l, uint32_t qubit)
{
    return kj_ir_add(l->ir, KJ_OP_RESET, 0, &(kj_operand){on(qubit)}, 1, NULL, l->error);
}

static kj_status compute(const stim_lowering *l, kj_computation function, uint32_t variable, uint32_t a,
                         uint32_t b)
{
    l->ir->variables = VARIABLES;
    return kj_ir_add(l->ir, KJ_OP_COMPUTE, function, NULL, 0, (uint32_t[]){variable, a, b}, l->error);
}

static kj_status control(const stim_lowering *l, kj_control kind, uint32_t variable)
{
    return kj_ir_add(l->ir, KJ_OP_CONTROL, kind, NULL, 0, &variable, l->error);
}

/* A sweep bit is 0, as in Stim's samplers. */
static kj_status add_pair(const stim_lowering *l, const stim_target pair[2])
{
    const stim_type *type = l->at->type;
    if (pair[0].form == 'q' && pair[1].form == 'q')
        return add_gates(l, type->body, pair[0].value, pair[1].value);
    unsigned bit = pair[0].form == 'q';
    if (pair[bit].form == 's' || pair[!bit].form != 'q')
        return KJ_OK;
    KJ_TRY(compute(l, KJ_COMPUTE_LOAD, CONDITION, l->ir->bits - pair[bit].value, 1));
    KJ_TRY(control(l, KJ_CONTROL_IF, CONDITION));
    KJ_TRY(add_pauli(l, pauli_on(pair[!bit].value, type->feedback[bit])));
    return control(l, KJ_CONTROL_END, 0);
}

/* Measurements */

/* Takes the Pauli to Z, or back. */
static kj_status turn_to_z(const stim_lowering *l, kj_operand pauli, bool back)
{
    kj_role role = kj_role_of(pauli);
    return add_gates(l,
                     role == KJ_ROLE_X   ? "h0"
                     : role == KJ_ROLE_Z ? ""
                     : back              ? "sxdg0"
                                         : "sx0",
                     kj_qubit_of(pauli), 0);
}

static kj_status record(const stim_lowering *l, uint32_t qubit, bool errs)
{
    uint32_t bit = l->ir->bits++;
    const kj_operand target = on(qubit);
    if (errs)
        KJ_TRY(
            kj_ir_add(l->ir, KJ_OP_MISREAD, 0, &target, 1, (kj_angle[]){*l->angles, *l->angles}, l->error));
    return kj_ir_add(l->ir, KJ_OP_MEASURE, 0, &target, 1, &bit, l->error);
}

/* The parity goes to the first qubit, and then back. */
static kj_status measure_product(const stim_lowering *l, const kj_operand *paulis, size_t count,
                                 bool inverted, bool resets)
{
    uint32_t first = count ? kj_qubit_of(*paulis) : spare_qubit(l);
    for (size_t i = 0; i < count; i++) {
        KJ_TRY(turn_to_z(l, paulis[i], false));
        KJ_TRY(add_gates(l, i ? "cx01" : "", kj_qubit_of(paulis[i]), first));
    }
    KJ_TRY(add_gates(l, inverted ? "x0" : "", first, 0));
    KJ_TRY(record(l, first, l->at->argument_count));
    KJ_TRY(resets ? add_reset(l, first) : add_gates(l, inverted ? "x0" : "", first, 0));
    for (size_t i = count; i--;) {
        KJ_TRY(add_gates(l, i ? "cx01" : "", kj_qubit_of(paulis[i]), first));
        KJ_TRY(turn_to_z(l, paulis[i], true));
    }
    return KJ_OK;
}

/* Products */

/* Multiplies the targets into `product`, which is then i^turns times that. False if memory ran out. */
static bool multiply(stim_lowering *l, const stim_target *targets, size_t count, unsigned *turns)
{
    l->product.count = *turns = 0;
    if (!KJ_RESERVE(l->product, count))
        return false;
    for (size_t i = 0; i < count; i++) {
        uint8_t *letter = &l->letters[targets[i].value], own = (uint8_t)(targets[i].form - 'X' + 1);
        *turns += 2U * targets[i].inverted;
        if (*letter && *letter != own)
            *turns += *letter % 3 + 1 == own ? 1 : 3;
        *letter ^= own;
    }
    for (size_t i = 0; i < count; i++) {
        uint8_t *letter = &l->letters[targets[i].value];
        if (*letter)
            l->product.items[l->product.count++] = pauli_on(targets[i].value, (char)('X' + *letter - 1));
        *letter = 0;
    }
    return true;
}

static kj_status add_product(stim_lowering *l, const stim_target *targets, size_t count)
{
    unsigned turns;
    char kind = *l->at->type->body;
    if (!multiply(l, targets, count, &turns))
        return kj_out_of_memory(l->error);
    if (turns % 2)
        return kj_fail(l->error, KJ_INVALID, "a product of Paulis here is not Hermitian");
    if (kind == 'M')
        return measure_product(l, l->product.items, l->product.count, turns & 2, false);
    kj_angle angle =
        kj_angle_eighths(l->ir, (kind == '+') == !(turns & 2) ? KJ_QUARTER_TURN : -KJ_QUARTER_TURN);
    if (angle == KJ_NO_ANGLE)
        return kj_out_of_memory(l->error);
    return l->product.count ? kj_ir_add(l->ir, KJ_OP_ROTATION, 0, l->product.items,
                                        (uint32_t)l->product.count, &angle, l->error)
                            : KJ_OK;
}

/* Where there is an ELSE, the fault strikes the spare qubit, so that classical code can see it. */
static kj_status add_correlated(stim_lowering *l, const stim_target *targets)
{
    unsigned turns;
    if (!multiply(l, targets, targets ? l->at->target_count : 0, &turns))
        return kj_out_of_memory(l->error);
    if (!l->file->has_else && l->product.count)
        return kj_ir_add(l->ir, KJ_OP_FAULT, 0, l->product.items, (uint32_t)l->product.count, l->angles,
                         l->error);
    uint32_t spare = spare_qubit(l);
    if (!*l->at->type->body)
        KJ_TRY(compute(l, KJ_COMPUTE_CONSTANT, HAS_STRUCK, 0, 0));
    KJ_TRY(compute(l, KJ_COMPUTE_CONSTANT, CONDITION, 0, 0));
    KJ_TRY(kj_ir_add(l->ir, KJ_OP_FAULT, 0, &(kj_operand){pauli_on(spare, 'X')}, 1, l->angles, l->error));
    KJ_TRY(kj_ir_add(l->ir, KJ_OP_OBSERVE, 0, &(kj_operand){on(spare)}, 1, &(uint32_t){CONDITION}, l->error));
    KJ_TRY(add_reset(l, spare));
    KJ_TRY(compute(l, KJ_COMPUTE_LESS_UNSIGNED, CONDITION, HAS_STRUCK, CONDITION));
    KJ_TRY(compute(l, KJ_COMPUTE_XOR, HAS_STRUCK, HAS_STRUCK, CONDITION));
    KJ_TRY(control(l, KJ_CONTROL_IF, CONDITION));
    for (size_t i = 0; i < l->product.count; i++)
        KJ_TRY(add_pauli(l, l->product.items[i]));
    return control(l, KJ_CONTROL_END, 0);
}

/* Instructions */

static kj_status add_group(stim_lowering *l, const stim_target *group)
{
    const stim_type *type = l->at->type;
    uint32_t first = group->value, width = type->width, second = group[width - 1].value;
    const kj_operand targets[] = {on(first), on(type->kind == STIM_HERALDED ? spare_qubit(l) : second)};
    switch (type->kind) {
    case STIM_GATES: return width == 2 ? add_pair(l, group) : add_gates(l, type->body, first, 0);
    case STIM_MEASURE:
        return measure_product(l, (kj_operand[]){pauli_on(first, *type->body), pauli_on(second, *type->body)},
                               width == 2 ? 2 : 1, group->inverted != (width == 2 && group[1].inverted),
                               type->body[1]);
    case STIM_RESET: KJ_TRY(add_reset(l, first)); return turn_to_z(l, pauli_on(first, *type->body), true);
    case STIM_PAD: return measure_product(l, NULL, 0, first, false);
    case STIM_DEPOLARIZE: return kj_ir_add(l->ir, KJ_OP_DEPOLARIZE, 0, targets, width, l->angles, l->error);
    case STIM_CHANNEL:
        return kj_ir_add_pauli_channel(l->ir, type->body, l->angles, type->arguments, targets, width,
                                       l->error);
    default:
        KJ_TRY(kj_ir_add_pauli_channel(l->ir, type->body, l->angles, 4, targets, 2, l->error));
        KJ_TRY(record(l, spare_qubit(l), false));
        return add_reset(l, spare_qubit(l));
    }
}

static kj_status add_parity(stim_lowering *l, const stim_target *targets, const double *arguments)
{
    bool is_detector = l->at->type->kind == STIM_DETECTOR, ok = true;
    if (!is_detector && !(*arguments >= 0 && *arguments < KJ_MAX_BITS && *arguments == floor(*arguments)))
        return kj_fail(l->error, KJ_INVALID, "an observable's number must be whole, and below %d",
                       KJ_MAX_BITS);
    for (uint32_t i = 0; ok && i < l->at->target_count; i++)
        ok = is_detector ? KJ_PUSH(l->ir->detectors.items, l->ir->bits - targets[i].value)
                         : KJ_PUSH(l->included, l->ir->bits - targets[i].value) &&
                               KJ_PUSH(l->owners, (uint32_t)*arguments);
    if (!is_detector)
        l->observables = KJ_MAX(l->observables, (uint32_t)*arguments + 1);
    return ok && (!is_detector || kj_lists_close(&l->ir->detectors)) ? KJ_OK : kj_out_of_memory(l->error);
}

static kj_status add_instruction(stim_lowering *l)
{
    const stim_instruction *at = l->at;
    const stim_type *type = at->type;
    const stim_target *targets = at->target_count ? l->file->targets.items + at->first_target : NULL;
    const double *arguments =
        at->argument_count ? l->file->arguments.items + at->first_argument : &(double){0};
    if (type->kind == STIM_DETECTOR || type->kind == STIM_OBSERVABLE)
        return add_parity(l, targets, arguments);
    bool erases = type->kind == STIM_HERALDED && at->argument_count == 1;
    for (uint32_t i = 0; i < (erases ? 4 : at->argument_count); i++)
        KJ_TRY(kj_ir_number(l->ir,
                            erases ? *arguments / 4 : arguments[i] * (type->kind == STIM_GATES ? KJ_PI : 1),
                            &l->angles[i], l->error));
    if (type->kind == STIM_CORRELATED)
        return add_correlated(l, targets);
    for (uint32_t first = 0, count; targets && first < at->target_count; first += count) {
        for (count = KJ_MAX(type->width, 1); targets[first + count - 1].joined;)
            count++;
        KJ_TRY(type->width ? add_group(l, targets + first) : add_product(l, targets + first, count));
    }
    return KJ_OK;
}

/* The parser bounds the depth. */
static kj_status add_range(stim_lowering *l, uint32_t first, uint32_t end)
{
    for (uint32_t i = first; i < end;) {
        const stim_instruction *at = l->at = &l->file->instructions.items[i++];
        kj_status status = at->repeats ? KJ_OK : add_instruction(l);
        if (status != KJ_OK) {
            kj_error_place(l->error, l->source, at->offset);
            return status;
        }
        for (uint32_t turn = 0; turn < at->repeats; turn++)
            KJ_TRY(add_range(l, i, at->end));
        i = at->repeats ? at->end : i;
    }
    return KJ_OK;
}

kj_status stim_lower(const kj_source *source, const stim_file *file, kj_ir *ir, kj_error **error)
{
    stim_lowering l = {
        .source = source, .file = file, .ir = ir, .error = error, .letters = kj_allocate(file->qubits, 1)};
    ir->qubits = file->qubits;
    kj_status status =
        l.letters ? add_range(&l, 0, (uint32_t)file->instructions.count) : kj_out_of_memory(error);
    if (status == KJ_OK && l.observables &&
        !kj_lists_group(&ir->observables, l.owners.items, l.owners.count, l.observables))
        status = kj_out_of_memory(error);
    for (size_t i = 0; status == KJ_OK && i < l.included.count; i++)
        ir->observables.items.items[i] = l.included.items[ir->observables.items.items[i]];
    void *const owned[] = {l.letters, l.product.items, l.included.items, l.owners.items};
    for (size_t i = 0; i < KJ_LENGTH(owned); i++)
        kj_free(owned[i]);
    return status;
}
