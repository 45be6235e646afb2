/* The density matrix of n qubits is a vector on 2n bits: k for each qubit's row, and x = row ^ column. A gate
 * U acts on the row, and conj(U) on the column. In these coordinates the common channels leave x alone, and
 * are small real matrices on k that x selects. So they need one dimension of a tile, and a run of them is one
 * step:
 *
 *     ry(a) q            rotation(a) Yk Xx;  rotation(a) Zk Yx
 *     cx c t             flip kc=1 Xkt;  flip xc=1 Xxt                  which only change addresses
 *     relax(g, 0, c) q   map k by [[1, g], [0, 1 - g]] where x = 0, and by c where x = 1
 *
 * An op that needs the column itself, such as a matrix, has x changed to that first, by a cx.
 *
 * Each bit doubles the cost, so a qubit has its x only while it is COHERENT: from the first op that puts it
 * in superposition, to the last that can turn coherence into something that is read. A qubit that is not read
 * is traced out after its last op, and ops outside the light cone of what is read are left out. A derivative
 * must undo its ops, so there no bit is dropped. */
#include "passes/noise/density.h"

#include "ir/angles.h"
#include "ir/channels.h"
#include "ir/dynamic.h"
#include "support/bits.h"

enum { MAX_GROUP_QUBITS = 2, MAX_CHANNEL_QUBITS = 32 };

typedef enum second_bit { ABSENT, DIFFERENCE, COLUMN } second_bit;

typedef struct density_qubit {
    second_bit holds;
    bool is_read, is_coherent;          /* at the end */
    uint32_t last_op, last_coherent_op; /* plus 1, or 0 */
    /* The step that was the last op on it, plus 1, if another channel may join that; and its masks there. */
    uint32_t open, target, select;
} density_qubit;

typedef struct density_writer {
    kj_linear *l;
    const kj_ir *source;
    density_qubit *qubits;
    bool *is_felt; /* by op */
    kj_words ket, bra, controls;
    uint32_t site; /* of the op at hand, or KJ_NO_INDEX */
} density_writer;

/* Until the end, qubit q has the bits 2q and 2q + 1. */
static uint32_t row_bit(kj_operand operand)
{
    return 2 * kj_qubit_of(operand);
}

static density_qubit *qubit_at(const density_writer *w, kj_operand operand)
{
    return &w->qubits[kj_qubit_of(operand)];
}

static void push(const density_writer *w, kj_words *operands, uint32_t bit, kj_role role)
{
    w->l->failed |= !KJ_PUSH(*operands, kj_make_operand(bit, role));
}

static void make_hold(const density_writer *w, kj_operand operand, second_bit wanted)
{
    density_qubit *q = qubit_at(w, operand);
    if ((q->holds == COLUMN) != (wanted == COLUMN))
        kj_linear_xor(w->l, row_bit(operand), row_bit(operand) + 1);
    q->holds = wanted;
}

/* What is read, and how long each qubit matters */

static void mark_read(const density_writer *w, const kj_query *query)
{
    const kj_ir *ir = w->source;
    bool whole = query->held || query->readout == KJ_READ_DENSITY;
    bool all = whole || query->readout == KJ_READ_PROBABILITIES ||
               (query->readout == KJ_READ_SAMPLES && !kj_samples_bits(ir));
    for (uint32_t i = 0; i < ir->qubits; i++)
        w->qubits[i] = (density_qubit){
            .holds = query->given || query->held ? DIFFERENCE : ABSENT, .is_read = all, .is_coherent = whole};
    for (size_t i = 0; query->readout == KJ_READ_SAMPLES && i < ir->ops.count; i++)
        if (ir->ops.items[i].kind == KJ_OP_MEASURE)
            qubit_at(w, *kj_operands(ir, &ir->ops.items[i]))->is_read = true;
    for (size_t i = 0; i < query->strings->items.count; i++) {
        density_qubit *q = qubit_at(w, query->strings->items.items[i]);
        q->is_read = true;
        q->is_coherent |= kj_flips(query->strings->items.items[i]);
    }
}

static bool needs_coherence(const density_qubit *q)
{
    return q->is_coherent || q->last_coherent_op;
}

/* A liveness analysis, from the end. */
static void find_last_uses(const density_writer *w)
{
    const kj_ir *ir = w->source;
    for (uint32_t i = (uint32_t)ir->ops.count; i--;) {
        const kj_op *op = &ir->ops.items[i];
        const kj_operand *operands = kj_operands(ir, op);
        bool mixes = op->kind == KJ_OP_KRAUS || (kj_is_unitary(op) && op->kind != KJ_OP_FLIP);
        for (uint32_t k = 0; op->kind != KJ_OP_MEASURE && k < op->operand_count; k++) {
            const density_qubit *q = qubit_at(w, operands[k]);
            w->is_felt[i] |= q->is_read || q->last_op;
            mixes |= op->kind == KJ_OP_FLIP && kj_is_control(operands[k]) && needs_coherence(q);
        }
        for (uint32_t k = 0; w->is_felt[i] && k < op->operand_count; k++) {
            density_qubit *q = qubit_at(w, operands[k]);
            q->last_op = KJ_MAX(q->last_op, i + 1);
            if (mixes && kj_flips(operands[k]) && !needs_coherence(q))
                q->last_coherent_op = i + 1;
        }
    }
}

/* Channels */

/* The step that a channel on at most two qubits is a factor of. KJ_NO_INDEX if it does nothing. */
static uint32_t find_step(density_writer *w, const kj_operand *operands, uint32_t count, bool flips)
{
    uint32_t open = w->site == KJ_NO_INDEX && !w->controls.count ? qubit_at(w, *operands)->open : 0;
    for (uint32_t i = 0; i < count; i++)
        if (qubit_at(w, operands[i])->open != open || (flips && !qubit_at(w, operands[i])->target))
            open = 0;
    if (open)
        return open - 1;
    w->ket.count = 0;
    for (uint32_t i = 0; i < 2 * count; i++) {
        density_qubit *q = qubit_at(w, operands[i % count]);
        bool selects = i >= count, present = selects ? q->holds != ABSENT : flips;
        *(selects ? &q->select : &q->target) = present ? 1U << w->ket.count : 0;
        q->open = 0;
        if (present)
            push(w, &w->ket, row_bit(operands[i % count]) + selects,
                 selects ? KJ_ROLE_SELECT : KJ_ROLE_TARGET);
    }
    if (!w->ket.count)
        return KJ_NO_INDEX;
    w->l->failed |= !KJ_APPEND(w->ket, w->controls.items, w->controls.count);
    uint32_t step = kj_linear_add_step(w->l, w->ket.items, w->ket.count);
    for (uint32_t i = 0; w->site == KJ_NO_INDEX && !w->controls.count && i < count; i++)
        qubit_at(w, operands[i])->open = step + 1;
    return step;
}

/* The terms that move population from the value `from` of k to the other: rate (X - 1) |from><from|. */
static void add_decay(kj_linear *l, const density_qubit *q, bool from, uint32_t rate)
{
    kj_linear_add_term(l, (kj_linear_term){q->target, 0, q->select, 0, rate, 0.5});
    kj_linear_add_term(l, (kj_linear_term){q->target, q->target, q->select, 0, rate, from ? -0.5 : 0.5});
    kj_linear_add_term(l, (kj_linear_term){0, 0, q->select | q->target, from ? q->target : 0, rate, -1});
}

static void add_decoherence(kj_linear *l, const density_qubit *q)
{
    kj_linear_add_term(l, (kj_linear_term){0, 0, q->select, q->select, KJ_NO_INDEX, -1});
}

static void write_relax(density_writer *w, const kj_op *op)
{
    const kj_operand *target = kj_operands(w->source, op);
    const kj_angle *rates = kj_arguments(w->source, op);
    const density_qubit *q = qubit_at(w, *target);
    bool down = kj_angle_class(w->source, rates[0]) != 0, up = kj_angle_class(w->source, rates[1]) != 0;
    uint32_t step = find_step(w, target, 1, down || up);
    if (step == KJ_NO_INDEX)
        return;
    kj_linear_add_factor(w->l, step);
    uint32_t first = kj_linear_add_rates(w->l, op, w->site);
    if (down)
        add_decay(w->l, q, true, first);
    if (up)
        add_decay(w->l, q, false, first + 1);
    if (q->select) {
        add_decoherence(w->l, q);
        kj_linear_add_term(w->l, (kj_linear_term){0, 0, q->select, q->select, first + 2, 1});
    }
}

/* A fault flips k where it has an X or a Y, and its sign follows x where it has a Z or a Y. False if it is
 * too wide. */
static bool write_faults(density_writer *w, const kj_op *op, uint32_t width)
{
    const kj_operand *operands = kj_operands(w->source, op);
    uint32_t count = kj_fault_count(w->source, op), bits[2 * MAX_CHANNEL_QUBITS];
    if (width > MAX_CHANNEL_QUBITS)
        return false;
    bool is_narrow = width <= MAX_GROUP_QUBITS, flips = false, fits = true;
    for (uint32_t i = 0; is_narrow && i < count * width; i++)
        flips |= kj_fault_letter(w->source, op, i / width, i % width) & KJ_LETTER_X;
    uint32_t step = is_narrow ? find_step(w, operands, width, flips) : KJ_NO_INDEX;
    kj_linear_fault *faults = kj_allocate(count, sizeof *faults);
    w->l->failed |= !faults;
    for (uint32_t k = 0; faults && k < width; k++) {
        density_qubit *q = qubit_at(w, operands[k]);
        bits[2 * k + 1] = (bits[2 * k] = row_bit(operands[k])) + 1;
        q->open = is_narrow ? q->open : 0;
        uint64_t target = is_narrow ? q->target : kj_bit(2 * k);
        uint64_t select = is_narrow ? q->select : q->holds == ABSENT ? 0 : kj_bit(2 * k + 1);
        for (uint32_t i = 0; i < count; i++) {
            unsigned letter = kj_fault_letter(w->source, op, i, k);
            faults[i].flips |= letter & KJ_LETTER_X ? target : 0;
            faults[i].signs |= letter & KJ_LETTER_Z ? select : 0;
        }
    }
    if (faults && !is_narrow) {
        fits = kj_linear_add_channel(w->l, op, faults, bits, &w->controls, w->site);
    } else if (faults && step != KJ_NO_INDEX) {
        kj_linear_add_factor(w->l, step);
        kj_linear_add_faults(w->l, op, faults, kj_linear_add_rates(w->l, op, w->site));
    }
    kj_free(faults);
    return fits;
}

static void write_kraus(density_writer *w, const kj_op *op, uint32_t width)
{
    const kj_operand *operands = kj_operands(w->source, op);
    w->ket.count = 0;
    for (uint32_t i = 0; i < 2 * width; i++) {
        make_hold(w, operands[i % width], COLUMN);
        qubit_at(w, operands[i % width])->open = 0;
        push(w, &w->ket, row_bit(operands[i % width]) + i / width, KJ_ROLE_TARGET);
    }
    w->l->failed |= !KJ_APPEND(w->ket, w->controls.items, w->controls.count);
    uint32_t step = kj_linear_add_step(w->l, w->ket.items, w->ket.count);
    if (!w->l->failed) {
        w->l->steps.items[step].kraus = *kj_arguments(w->source, op);
        w->l->steps.items[step].kraus_count = op->variant;
    }
}

/* Its controls are records, whose coherence nothing reads, so their rows stand for their columns too. */
static bool write_channel(density_writer *w, const kj_op *op)
{
    const kj_operand *operands = kj_operands(w->source, op);
    uint32_t width = op->operand_count - kj_control_count(w->source, op);
    for (uint32_t i = 0; i < op->operand_count; i++) {
        density_qubit *q = qubit_at(w, operands[i]);
        if (i >= width) {
            push(w, &w->controls, row_bit(operands[i]), kj_role_of(operands[i]));
            q->open = 0;
        } else if (q->holds == COLUMN && op->kind != KJ_OP_KRAUS) {
            make_hold(w, operands[i], DIFFERENCE);
        }
    }
    if (op->kind == KJ_OP_RELAX)
        write_relax(w, op);
    else if (op->kind == KJ_OP_KRAUS)
        write_kraus(w, op, width);
    return !kj_is_pauli_noise(op) || write_faults(w, op, width);
}

/* Gates */

static void append(const density_writer *w, const kj_op *op, const kj_words *operands, uint32_t variant,
                   uint32_t argument)
{
    kj_linear_append(w->l, op->kind, variant, operands->items, operands->count, argument);
}

/* With at most one coherent control, the row and the column are flipped alike but where that control's
 * differ. */
static void write_flip(density_writer *w, const kj_op *op, uint32_t index, const kj_operand *coherent)
{
    const kj_operand *operands = kj_operands(w->source, op), *target = operands;
    for (uint32_t i = 0; i < op->operand_count; i++) {
        if (qubit_at(w, operands[i])->holds == COLUMN)
            make_hold(w, operands[i], DIFFERENCE);
        target = kj_is_control(operands[i]) ? target : &operands[i];
        push(w, &w->ket, row_bit(operands[i]), kj_role_of(operands[i]));
        push(w, &w->bra, row_bit(operands[i]) + (&operands[i] == coherent || !kj_is_control(operands[i])),
             &operands[i] == coherent ? KJ_ROLE_IF_ONE : kj_role_of(operands[i]));
    }
    append(w, op, &w->ket, 0, 0);
    density_qubit *q = qubit_at(w, *target);
    if (!coherent)
        return;
    if (q->holds != ABSENT || q->is_coherent || q->last_coherent_op > index + 1 || op->operand_count > 2) {
        q->holds = DIFFERENCE;
        append(w, op, &w->bra, 0, 0);
        return;
    }
    /* The target is a record. All that its x would do is to erase the control's coherence. */
    const density_qubit *control = qubit_at(w, *coherent);
    if (control->is_coherent || control->last_coherent_op > index) {
        kj_linear_add_factor(w->l, find_step(w, coherent, 1, false));
        add_decoherence(w->l, control);
    }
}

/* The sign of cz on the row and the column together is k0 x1 + x0 k1 + x0 x1. */
static void write_cz(const density_writer *w, const kj_op *op)
{
    const kj_operand *operands = kj_operands(w->source, op);
    make_hold(w, operands[0], DIFFERENCE);
    make_hold(w, operands[1], DIFFERENCE);
    for (uint32_t seconds = 1; seconds < 4; seconds++) {
        kj_operand pair[2];
        for (uint32_t i = 0; i < 2; i++)
            pair[i] = kj_make_operand(row_bit(operands[i]) + (seconds >> i & 1),
                                      seconds >> i & 1 ? KJ_ROLE_IF_ONE : kj_role_of(operands[i]));
        kj_linear_append(w->l, KJ_OP_PHASE, 0, pair, 2, kj_angle_eighths(&w->l->ir, KJ_HALF_TURN));
    }
}

/* Pushes the operands that stand for one, on the row and on the column. */
static void push_sides(density_writer *w, kj_operand operand)
{
    const density_qubit *q = qubit_at(w, operand);
    uint32_t row = row_bit(operand);
    kj_role role = kj_role_of(operand);
    if (q->holds != ABSENT || kj_flips(operand))
        make_hold(w, operand, kj_is_pauli(operand) && q->holds != COLUMN ? DIFFERENCE : COLUMN);
    push(w, &w->ket, row, role);
    push(w, &w->bra, row + (q->holds != ABSENT), role);
    if (q->holds == DIFFERENCE && kj_flips(operand))
        push(w, &w->ket, row + 1, KJ_ROLE_X);
    if (q->holds == DIFFERENCE && kj_reads(operand))
        push(w, &w->bra, row, KJ_ROLE_Z);
}

/* A phase with one control is a rotation, since its global part cancels between the sides. */
static void write_turn(density_writer *w, const kj_op *op)
{
    kj_linear *l = w->l;
    const kj_operand *operands = kj_operands(w->source, op);
    bool rotates = op->kind == KJ_OP_PHASE && op->operand_count == 1, is_real = false;
    for (uint32_t i = 0; i < op->operand_count; i++) {
        push_sides(w, rotates ? kj_make_operand(kj_qubit_of(*operands), KJ_ROLE_Z) : operands[i]);
        is_real ^= kj_role_of(operands[i]) == KJ_ROLE_Y;
    }
    bool on_zero = rotates && kj_role_of(*operands) == KJ_ROLE_IF_ZERO;
    kj_op made = {.kind = rotates ? KJ_OP_ROTATION : op->kind};
    kj_angle angle = kj_linear_angle(l, *kj_arguments(w->source, op));
    angle = on_zero ? kj_angle_negated(&l->ir, angle) : angle;
    append(w, &made, &w->ket, 0, angle);
    if (w->site != KJ_NO_INDEX)
        kj_linear_place_site(l, w->site, op, l->values - 1, !rotates ? 1 : on_zero ? 0.5 : -0.5);
    append(w, &made, &w->bra, 0, is_real ? angle : kj_angle_negated(&l->ir, angle));
}

/* Where the numbers of the op's complex conjugate start. */
static uint32_t conjugate_numbers(const density_writer *w, const kj_op *op)
{
    kj_linear *l = w->l;
    uint32_t own = *kj_arguments(w->source, op), first = (uint32_t)l->ir.numbers.count;
    if (op->kind == KJ_OP_PREPARE || op->kind == KJ_OP_MULTIPLEX) {
        kj_linear_source table = {l->values++, (uint32_t)(op - w->source->ops.items)};
        l->failed |= !KJ_PUSH(l->conjugates, table) || !KJ_PUSH(l->ir.numbers, l->values);
        return first;
    }
    if (op->kind != KJ_OP_MATRIX || op->variant == KJ_REAL)
        return own;
    for (uint32_t i = 0; i < kj_number_count(w->source, op); i++)
        l->failed |= !KJ_PUSH(l->ir.numbers, (i % 2 ? -1.0 : 1.0) * (own + i + 1));
    return first;
}

static void write_gate(density_writer *w, const kj_op *op, uint32_t index)
{
    const kj_operand *operands = kj_operands(w->source, op), *coherent = NULL;
    uint32_t readers = 0;
    bool flips = false;
    for (uint32_t i = 0; i < op->operand_count; i++) {
        bool reads = !kj_flips(operands[i]) && qubit_at(w, operands[i])->holds != ABSENT;
        coherent = reads ? &operands[i] : coherent;
        readers += reads;
        flips |= kj_flips(operands[i]);
    }
    if (!flips && !readers)
        return;
    for (uint32_t i = 0; i < op->operand_count; i++)
        qubit_at(w, operands[i])->open = 0;
    if (op->kind == KJ_OP_FLIP && readers < 2) {
        write_flip(w, op, index, coherent);
    } else if (op->kind == KJ_OP_PHASE && readers == 2 && op->operand_count == 2 &&
               kj_angle_class(w->source, *kj_arguments(w->source, op)) % KJ_TURN == KJ_HALF_TURN) {
        write_cz(w, op);
    } else if (kj_angle_count(op)) {
        write_turn(w, op);
    } else {
        for (uint32_t i = 0; i < op->operand_count; i++) {
            if (kj_flips(operands[i]))
                make_hold(w, operands[i], COLUMN);
            push_sides(w, operands[i]);
        }
        bool has_numbers = kj_has_numbers(op);
        append(w, op, &w->ket, op->variant, has_numbers ? *kj_arguments(w->source, op) : 0);
        append(w, op, &w->bra, op->variant ^ (op->kind == KJ_OP_DIAGONAL ? KJ_INVERSE : 0),
               has_numbers ? conjugate_numbers(w, op) : 0);
    }
}

/* The whole circuit */

static void drop(const density_writer *w, uint32_t bit)
{
    kj_linear_append(w->l, KJ_OP_DROP, 0, &(kj_operand){kj_make_operand(bit, KJ_ROLE_TARGET)}, 1, 0);
}

/* Drops what a qubit no longer needs, once `done` ops are. */
static void shrink(density_writer *w, kj_operand operand, uint32_t done)
{
    density_qubit *q = qubit_at(w, operand);
    if (q->holds != ABSENT && !q->is_coherent && q->last_coherent_op <= done) {
        make_hold(w, operand, ABSENT);
        drop(w, row_bit(operand) + 1);
        q->open = 0;
    }
    if (q->is_read || q->last_op != done)
        return;
    w->site = KJ_NO_INDEX;
    w->controls.count = 0;
    kj_linear_add_factor(w->l, find_step(w, &operand, 1, true));
    add_decay(w->l, q, true, KJ_NO_INDEX);
    drop(w, row_bit(operand));
}

static kj_status write_ops(density_writer *w, const kj_query *query, kj_error **error)
{
    kj_linear *l = w->l;
    bool shrinks = !l->reversible && !query->held;
    for (uint32_t qubit = 0; shrinks && query->given && qubit < w->source->qubits; qubit++)
        shrink(w, kj_make_operand(qubit, KJ_ROLE_TARGET), 0);
    for (uint32_t i = 0, site = 0; !l->failed && i < w->source->ops.count; i++) {
        const kj_op *op = &w->source->ops.items[i];
        w->site = site < l->sites.count && l->sites.items[site].value == i ? site : KJ_NO_INDEX;
        site += w->site == KJ_NO_INDEX ? 0 : kj_angle_count(op);
        w->ket.count = w->bra.count = w->controls.count = 0;
        if (!w->is_felt[i])
            continue;
        if (kj_is_unitary(op))
            write_gate(w, op, i);
        else if (!write_channel(w, op))
            return kj_fail(error, KJ_INVALID,
                           "the '%s' on qubit %u is too wide for an exact result; ask for shots",
                           kj_op_name(op), kj_qubit_of(*kj_operands(w->source, op)));
        for (uint32_t k = 0; shrinks && k < op->operand_count; k++)
            shrink(w, kj_operands(w->source, op)[k], i + 1);
    }
    for (uint32_t qubit = 0; qubit < w->source->qubits; qubit++)
        if (w->qubits[qubit].holds == COLUMN)
            make_hold(w, kj_make_operand(qubit, KJ_ROLE_TARGET), DIFFERENCE);
    return KJ_OK;
}

/* Keeps the bits that are named, in order. `places` gets each one's number, plus 1. */
static void number_bits(const density_writer *w, const kj_query *query, uint32_t *places)
{
    kj_ir *ir = &w->l->ir;
    bool squares = query->readout == KJ_READ_SUM_VARIANCE;
    for (uint32_t bit = 0; bit < 2 * w->source->qubits; bit++) {
        const density_qubit *q = &w->qubits[bit / 2];
        places[bit] = query->held || query->given || (squares && bit % 2 == 0 && q->is_read);
    }
    for (size_t i = 0; i < ir->ops.count; i++)
        for (uint32_t k = 0; k < ir->ops.items[i].operand_count; k++)
            places[kj_qubit_of(kj_operands(ir, &ir->ops.items[i])[k])] = true;
    for (uint32_t bit = 0; bit < 2 * w->source->qubits; bit++)
        places[bit] = places[bit] ? ++ir->qubits : 0;
    for (size_t i = 0; i < ir->ops.count; i++) {
        kj_operand *operands = kj_operands(ir, &ir->ops.items[i]);
        for (uint32_t k = 0; k < ir->ops.items[i].operand_count; k++)
            operands[k] = kj_make_operand(places[kj_qubit_of(operands[k])] - 1, kj_role_of(operands[k]));
    }
    ir->qubits = KJ_MAX(ir->qubits, 1);
}

/* Tr(P rho) is the sum over the rows k of i^(its Ys) (-1)^|k & its Zs| rho[k][k ^ its Xs]. */
static kj_functional trace_with(const kj_operand *string, size_t count, const kj_density_bits *bits,
                                uint64_t rows)
{
    kj_functional f = {.free = rows, .is_probability = true};
    for (size_t i = 0; i < count; i++) {
        kj_density_bits own = bits[kj_qubit_of(string[i])];
        kj_role role = kj_role_of(string[i]);
        f.is_probability &= kj_is_control(role);
        f.vanishes |= kj_flips(role) ? !own.difference : role == KJ_ROLE_IF_ONE && !own.row;
        f.base |= kj_flips(role) ? own.difference : role == KJ_ROLE_IF_ONE ? own.row : 0;
        f.flips |= kj_flips(role) ? own.row : 0;
        f.free &= kj_is_control(role) ? ~own.row : UINT64_MAX;
        f.signs |= kj_is_pauli(role) && kj_reads(role) ? own.row : 0;
        f.turns = (uint8_t)((f.turns + (role == KJ_ROLE_Y)) % 4);
    }
    return f;
}

static void write_outputs(const density_writer *w, const kj_query *query, const uint32_t *places,
                          kj_density_bits *bits)
{
    uint64_t rows = 0;
    bool shrinks = !w->l->reversible && !query->held;
    for (uint32_t i = 0; i < w->source->qubits; i++) {
        const density_qubit *q = &w->qubits[i];
        bits[i].row = places[2 * i] && (q->is_read || !shrinks) ? kj_bit(places[2 * i] - 1) : 0;
        bits[i].difference = places[2 * i + 1] && q->holds != ABSENT ? kj_bit(places[2 * i + 1] - 1) : 0;
        rows |= bits[i].row;
    }
    for (size_t i = 0, count; i < kj_list_count(query->strings); i++) {
        const kj_operand *string = kj_list_at(query->strings, i, &count);
        w->l->failed |= !KJ_PUSH(w->l->outputs, trace_with(string, count, bits, rows));
    }
}

kj_status kj_write_density(const kj_ir *circuit, const kj_query *query, kj_linear *l, kj_density_bits *bits,
                           kj_error **error)
{
    kj_linear_start(l, circuit, query);
    density_writer w = {.l = l,
                        .source = &l->source,
                        .qubits = kj_allocate(circuit->qubits, sizeof *w.qubits),
                        .is_felt = kj_allocate(l->source.ops.count, sizeof *w.is_felt)};
    uint32_t *places = kj_allocate(2 * (size_t)circuit->qubits, sizeof *places);
    kj_status status = KJ_OK;
    l->failed |= !w.qubits || !w.is_felt || !places;
    if (!l->failed) {
        mark_read(&w, query);
        find_last_uses(&w);
        status = write_ops(&w, query, error);
    }
    if (status == KJ_OK && !l->failed) {
        number_bits(&w, query, places);
        if (l->ir.qubits < 64)
            write_outputs(&w, query, places, bits);
    }
    void *const owned[] = {w.qubits, w.is_felt, w.ket.items, w.bra.items, w.controls.items, places};
    for (size_t i = 0; i < KJ_LENGTH(owned); i++)
        kj_free(owned[i]);
    return status == KJ_OK && l->failed ? kj_out_of_memory(error) : status;
}
