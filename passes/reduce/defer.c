/* Deferred measurement.
 *
 * Assumes:    a verified IR, whose channels are lowered, with no MISREAD.
 * Guarantees: with the ancillas traced out, and projected on `kept`, the final state is the sum over the
 *             circuit's branches, unnormalised, as far as the query can tell. That holds for every value of
 *             the parameters, and so for every derivative.
 *
 * A measurement does nothing at first: its qubit is the record of its outcome. Only when a later op could
 * change that qubit is the record copied to an ancilla. A reset moves on to a fresh wire. The classical code
 * runs here, on truth tables over the outcomes, and so does the condition under which each op is reached. The
 * op is then written once for each case, controlled by the records.
 *
 *     measure q0 -> c0                                      q0 is the record of the outcome m
 *     v0 = load c0 1                                        v0 = m
 *     if v0 { ry(t) q1 }        ry(t) q0=1 q1
 *     h q0                      flip q0=1 X2;  h q0         q2 is its record from here on
 *     postselect q1                                         and the results are to be projected on q1=0
 */
#include "passes/reduce/defer.h"

#include <math.h>

#include "ir/angles.h"
#include "ir/dynamic.h"
#include "ir/gates.h"
#include "ir/structure.h"
#include "passes/reduce/substitute.h"
#include "passes/reduce/truth_tables.h"
#include "support/bits.h"

/* Past this growth, running the branches is surely better. */
enum { SPARE_OPS = 1 << 14, OPS_FOR_EACH = 8, SPARE_NODES = 1 << 18, MAX_POSTSELECTIONS = 256 };

typedef struct qubit_state {
    uint32_t wire;
    uint32_t outcome; /* that the wire is the record of, plus 1; or 0 */
    bool touched;     /* the wire may not be 0 */
    bool superposed;
} qubit_state;

typedef struct record {
    uint32_t wire;
    bool is_postselected;
} record;

typedef struct structure {
    kj_truth otherwise, left; /* where its ELSE is reached; where it has been left early */
} structure;

/* A gate's condition, and then the variables that its angles read. */
typedef struct cases {
    uint32_t count;
    kj_truth tables[1 + KJ_MAX_VARIABLES_READ];
} cases;

typedef struct deferrer {
    const kj_ir *circuit;
    kj_deferral *made;
    kj_ir *ir, body; /* the second has only ops: those of one gate */
    kj_truth_tables truths;
    kj_truth reached, *variables, *bits;
    qubit_state *qubits;
    bool *reads_variables;    /* by node */
    KJ_ARRAY(record) records; /* by outcome */
    KJ_ARRAY(structure) open;
    kj_words operands, arguments, kept; /* the last has outcomes in place of qubits */
    kj_readers readers;
    uint32_t superposed;
    bool declined, out_of_memory;
} deferrer;

static void append_flip(deferrer *d, kj_operand control, uint32_t target)
{
    kj_operand operands[] = {control, kj_make_operand(target, KJ_ROLE_X)};
    d->out_of_memory |= !kj_ir_append(d->ir, KJ_OP_FLIP, 0, operands, 2, NULL);
}

static void set_superposed(deferrer *d, qubit_state *qubit, bool superposed)
{
    d->superposed = d->superposed + superposed - qubit->superposed;
    d->made->peak = KJ_MAX(d->made->peak, d->superposed);
    qubit->superposed = superposed;
}

static void move_record(deferrer *d, qubit_state *qubit)
{
    if (!qubit->outcome)
        return;
    d->records.items[qubit->outcome - 1].wire = d->ir->qubits;
    append_flip(d, kj_make_operand(qubit->wire, KJ_ROLE_IF_ONE), d->ir->qubits++);
    qubit->outcome = 0;
}

static bool depends_on(const deferrer *d, const cases *c, uint32_t outcome)
{
    for (uint32_t i = 0; i < c->count; i++) {
        const kj_truth_table *table = &d->truths.tables.items[c->tables[i]];
        for (uint32_t k = 0; k < table->support; k++)
            if (table->outcomes[k] == outcome)
                return true;
    }
    return false;
}

/* Pushes an operand of the next op, on a qubit of the circuit. */
static void push_operand(deferrer *d, const cases *c, kj_operand operand)
{
    qubit_state *qubit = &d->qubits[kj_qubit_of(operand)];
    if (qubit->outcome && (kj_flips(operand) || depends_on(d, c, qubit->outcome - 1)))
        move_record(d, qubit);
    if (kj_flips(operand)) {
        qubit->touched = true;
        set_superposed(d, qubit, true);
    }
    d->out_of_memory |= !KJ_PUSH(d->operands, kj_make_operand(qubit->wire, kj_role_of(operand)));
}

static void append_case(deferrer *d, const kj_op *op, const uint32_t *arguments, const cases *c)
{
    double values[KJ_MAX_VARIABLES_READ];
    for (uint32_t i = 0; i < c->count; i++) {
        kj_truth_entry entry = *kj_truth_entries(&d->truths, c->tables[i]);
        d->declined |= !entry.known || !isfinite(entry.word.real);
        if (i)
            values[i - 1] = entry.word.real;
    }
    d->arguments.count = 0;
    d->out_of_memory = d->out_of_memory || !KJ_APPEND(d->arguments, arguments, kj_argument_count(op)) ||
                       (!d->declined && c->count > 1 &&
                        !kj_substitute(d->ir, &d->readers, values, d->arguments.items, kj_angle_count(op))) ||
                       !kj_ir_append(d->ir, op->kind, op->variant, d->operands.items,
                                     (uint32_t)d->operands.count, d->arguments.items);
}

/* Shannon's expansion. It appends the op, on the operands that were pushed, for each case that reaches it. */
static void append_cases(deferrer *d, const kj_op *op, const uint32_t *arguments, const cases *c,
                         uint32_t controls)
{
    if (*c->tables == KJ_TRUTH_ZERO || d->declined || d->out_of_memory)
        return;
    uint32_t varying = 0;
    while (varying < c->count && !d->truths.tables.items[c->tables[varying]].support)
        varying++;
    if (varying == c->count) {
        append_case(d, op, arguments, c);
        return;
    }
    d->declined = controls == KJ_MAX_SUPPORT || !(kj_op_kinds[op->kind].roles >> KJ_ROLE_IF_ONE & 1);
    uint32_t outcome = *d->truths.tables.items[c->tables[varying]].outcomes;
    for (unsigned value = 0; value < 2; value++) {
        cases part = *c;
        for (uint32_t i = 0; i < c->count; i++)
            part.tables[i] = kj_truth_fix(&d->truths, c->tables[i], outcome, value);
        kj_role role = value ? KJ_ROLE_IF_ONE : KJ_ROLE_IF_ZERO;
        if (!KJ_PUSH(d->operands, kj_make_operand(d->records.items[outcome].wire, role))) {
            d->out_of_memory = true;
            return;
        }
        append_cases(d, op, arguments, &part, controls + 1);
        d->operands.count--;
    }
}

/* A new ancilla, which is 1 where the condition holds and the control, if there is one, passes. */
static uint32_t compute_ancilla(deferrer *d, kj_truth condition, const kj_operand *control)
{
    cases c = {1, {condition}};
    d->operands.count = 0;
    if (control)
        push_operand(d, &c, *control);
    d->out_of_memory |= !KJ_PUSH(d->operands, kj_make_operand(d->ir->qubits, KJ_ROLE_X));
    append_cases(d, &(kj_op){.kind = KJ_OP_FLIP}, NULL, &c, 0);
    return d->ir->qubits++;
}

/* What a value is off the current path is forgotten, which keeps its support small. */
static kj_truth on_path(deferrer *d, kj_truth value)
{
    return kj_truth_select(&d->truths, d->reached, value, KJ_TRUTH_UNKNOWN);
}

static void assign(deferrer *d, kj_truth *place, kj_truth value)
{
    *place = kj_truth_select(&d->truths, d->reached, value, *place);
}

/* `source` is the circuit, or else has its nodes. */
static void defer_gate(deferrer *d, const kj_ir *source, const kj_op *op, const cases *c)
{
    d->operands.count = 0;
    for (uint32_t i = 0; i < op->operand_count; i++)
        push_operand(d, c, kj_operands(source, op)[i]);
    append_cases(d, op, kj_arguments(source, op), c, 0);
}

static void defer_unitary(deferrer *d, const kj_op *op)
{
    const kj_ir *circuit = d->circuit;
    d->declined |= !kj_find_readers(circuit, d->reads_variables, op, &d->readers);
    cases c = {1, {d->reached}};
    for (uint32_t i = 0; i < d->readers.variable_count; i++)
        c.tables[c.count++] = on_path(d, d->variables[d->readers.variables[i]]);
    bool meets_record = false;
    for (uint32_t i = 0; i < op->operand_count; i++)
        meets_record |= d->qubits[kj_qubit_of(kj_operands(circuit, op)[i])].outcome != 0;
    if (op->kind != KJ_OP_GATE || !meets_record || c.count > 1) {
        defer_gate(d, circuit, op, &c);
        return;
    }
    /* Only its body shows which of a gate's qubits it leaves as they are. */
    size_t first = d->ir->ops.count, first_word = d->ir->words.count;
    d->body.ops.count = d->body.words.count = 0;
    d->out_of_memory |= !kj_gate_expand(d->ir, circuit, op);
    for (size_t i = first; i < d->ir->ops.count; i++)
        d->out_of_memory |= !kj_ir_append_copy(&d->body, d->ir, &d->ir->ops.items[i]);
    d->ir->ops.count = first;
    d->ir->words.count = first_word;
    for (size_t i = 0; i < d->body.ops.count; i++)
        defer_gate(d, &d->body, &d->body.ops.items[i], &c);
}

static uint32_t add_record(deferrer *d, uint32_t wire)
{
    d->out_of_memory |= !KJ_PUSH(d->records, (record){wire, false});
    return (uint32_t)d->records.count - 1;
}

static kj_truth measure(deferrer *d, uint32_t index)
{
    qubit_state *qubit = &d->qubits[index];
    if (!qubit->touched)
        return KJ_TRUTH_ZERO;
    d->made->forks += !qubit->outcome;
    if (!qubit->outcome && d->reached != KJ_TRUTH_ONE) {
        kj_operand is_one = kj_make_operand(index, KJ_ROLE_IF_ONE);
        return kj_truth_outcome(&d->truths, add_record(d, compute_ancilla(d, d->reached, &is_one)));
    }
    if (!qubit->outcome)
        qubit->outcome = add_record(d, qubit->wire) + 1;
    set_superposed(d, qubit, false);
    return kj_truth_outcome(&d->truths, qubit->outcome - 1);
}

static void reset(deferrer *d, uint32_t index)
{
    qubit_state *qubit = &d->qubits[index];
    if (!qubit->touched)
        return;
    d->made->forks += !qubit->outcome;
    if (d->reached == KJ_TRUTH_ONE) {
        set_superposed(d, qubit, false);
        *qubit = (qubit_state){.wire = d->ir->qubits++};
        return;
    }
    move_record(d, qubit);
    kj_operand is_one = kj_make_operand(index, KJ_ROLE_IF_ONE);
    append_flip(d, kj_make_operand(compute_ancilla(d, d->reached, &is_one), KJ_ROLE_IF_ONE), qubit->wire);
}

static void postselect(deferrer *d, uint32_t index, bool value)
{
    qubit_state *qubit = &d->qubits[index];
    kj_role role = value ? KJ_ROLE_IF_ONE : KJ_ROLE_IF_ZERO;
    d->out_of_memory |= !KJ_PUSH(d->made->postselections, kj_make_operand(index, role));
    d->declined |= d->made->postselections.count > MAX_POSTSELECTIONS;
    uint32_t outcome;
    if (d->reached == KJ_TRUTH_ONE &&
        !(qubit->outcome && d->records.items[qubit->outcome - 1].is_postselected)) {
        if (!qubit->outcome)
            qubit->outcome = add_record(d, qubit->wire) + 1;
        set_superposed(d, qubit, false);
        outcome = qubit->outcome - 1;
    } else {
        kj_operand fails = kj_make_operand(index, value ? KJ_ROLE_IF_ZERO : KJ_ROLE_IF_ONE);
        outcome = add_record(d, compute_ancilla(d, d->reached, &fails));
        role = KJ_ROLE_IF_ZERO;
    }
    d->out_of_memory = d->out_of_memory || !KJ_PUSH(d->kept, kj_make_operand(outcome, role));
    if (!d->out_of_memory)
        d->records.items[outcome].is_postselected = true;
}

static void compute(deferrer *d, kj_computation computation, const uint32_t *arguments)
{
    kj_truth_tables *t = &d->truths;
    uint32_t a = arguments[1], b = arguments[2];
    kj_truth *variable = &d->variables[*arguments], value = KJ_TRUTH_ZERO;
    switch (computation) {
    case KJ_COMPUTE_ARGUMENT:
    case KJ_COMPUTE_CALL: d->declined = true; return;
    case KJ_COMPUTE_CONSTANT: value = kj_truth_constant(t, (uint64_t)b << 32 | a); break;
    case KJ_COMPUTE_INPUT: value = KJ_TRUTH_UNKNOWN; break;
    case KJ_COMPUTE_LOAD:
        for (uint32_t i = b; i--;)
            value = kj_truth_compute(t, KJ_COMPUTE_ADD, kj_truth_compute(t, KJ_COMPUTE_ADD, value, value),
                                     on_path(d, d->bits[a + i]));
        break;
    case KJ_COMPUTE_STORE:
        value = on_path(d, *variable);
        for (uint32_t i = 0; i < b; i++) {
            assign(d, &d->bits[a + i], kj_truth_compute(t, KJ_COMPUTE_AND, value, KJ_TRUTH_ONE));
            value = kj_truth_compute(t, KJ_COMPUTE_SHIFT_RIGHT_UNSIGNED, value, KJ_TRUTH_ONE);
        }
        return;
    default:
        value = kj_computation_arity(computation) == 2 ? on_path(d, d->variables[b]) : KJ_TRUTH_ZERO;
        value = kj_truth_compute(t, computation, on_path(d, d->variables[a]), value);
    }
    assign(d, variable, value);
}

static kj_truth either(deferrer *d, kj_truth a, kj_truth b)
{
    return kj_truth_select(&d->truths, a, KJ_TRUTH_ONE, b);
}

static void follow_control(deferrer *d, kj_control control, uint32_t argument)
{
    kj_truth_tables *t = &d->truths;
    kj_truth reached = d->reached;
    if (kj_opens_structure(control)) {
        kj_truth test = control == KJ_CONTROL_IF ? on_path(d, d->variables[argument]) : KJ_TRUTH_ONE;
        kj_truth holds = kj_truth_compute(t, KJ_COMPUTE_LESS_UNSIGNED, KJ_TRUTH_ZERO, test);
        d->reached = kj_truth_select(t, reached, holds, KJ_TRUTH_ZERO);
        structure opened = {kj_truth_compute(t, KJ_COMPUTE_XOR, reached, d->reached), KJ_TRUTH_ZERO};
        d->out_of_memory |= !KJ_PUSH(d->open, opened);
        d->declined |= control == KJ_CONTROL_LOOP;
        return;
    }
    d->declined |= control == KJ_CONTROL_CLASH && reached != KJ_TRUTH_ZERO;
    d->reached = KJ_TRUTH_ZERO;
    if (control == KJ_CONTROL_STOP || control == KJ_CONTROL_CLASH || !d->open.count)
        return;
    structure *left = &d->open.items[d->open.count - (control == KJ_CONTROL_BREAK ? argument : 1)];
    left->left = either(d, left->left, reached);
    if (control == KJ_CONTROL_ELSE) {
        d->reached = left->otherwise;
        left->otherwise = KJ_TRUTH_ZERO;
    } else if (control == KJ_CONTROL_END) {
        d->reached = either(d, left->left, left->otherwise);
        d->open.count--;
    }
}

static void defer_op(deferrer *d, const kj_op *op)
{
    const uint32_t *arguments = kj_arguments(d->circuit, op);
    uint32_t qubit = op->operand_count ? kj_qubit_of(*kj_operands(d->circuit, op)) : 0;
    if (d->reached == KJ_TRUTH_ZERO && op->kind != KJ_OP_CONTROL)
        return;
    switch (op->kind) {
    case KJ_OP_BLOCK: break;
    case KJ_OP_MEASURE: assign(d, &d->bits[*arguments], measure(d, qubit)); break;
    case KJ_OP_OBSERVE: assign(d, &d->variables[*arguments], measure(d, qubit)); break;
    case KJ_OP_RESET: reset(d, qubit); break;
    case KJ_OP_POSTSELECT: postselect(d, qubit, op->variant); break;
    case KJ_OP_COMPUTE: compute(d, op->variant, arguments); break;
    case KJ_OP_CONTROL: follow_control(d, op->variant, *arguments); break;
    default:
        if (kj_is_unitary(op) || kj_is_noise(op))
            defer_unitary(d, op);
        else
            d->declined = true;
    }
}

/* A record leaves a qubit if the query could see its coherence, or would name it twice. */
static void prepare_reading(deferrer *d, kj_operand operand)
{
    qubit_state *qubit = &d->qubits[kj_qubit_of(operand)];
    if (qubit->outcome && (kj_flips(operand) || d->records.items[qubit->outcome - 1].is_postselected))
        move_record(d, qubit);
}

/* Each bit of a sample becomes a terminal measurement. `wires` has a word for each. */
static void measure_sample(deferrer *d, uint32_t *wires)
{
    bool of_bits = kj_samples_bits(d->circuit), measures = false;
    d->ir->bits = kj_sample_bits(d->circuit);
    for (uint32_t bit = 0; bit < d->ir->bits; bit++) {
        kj_truth_table table = d->truths.tables.items[of_bits ? d->bits[bit] : KJ_TRUTH_ZERO];
        const kj_truth_entry *entries = d->truths.entries.items + table.first_entry;
        if (!of_bits)
            wires[bit] = d->qubits[bit].wire;
        else if (table.support == 1 && entries[0].known && entries[1].word.bits)
            wires[bit] = d->records.items[*table.outcomes].wire;
        else
            wires[bit] = d->bits[bit] ? compute_ancilla(d, d->bits[bit], NULL) : UINT32_MAX;
    }
    for (uint32_t bit = 0; bit < d->ir->bits; bit++) {
        kj_operand target = kj_make_operand(wires[bit], KJ_ROLE_TARGET);
        measures |= wires[bit] != UINT32_MAX;
        d->out_of_memory |=
            wires[bit] != UINT32_MAX && !kj_ir_append(d->ir, KJ_OP_MEASURE, 0, &target, 1, &bit);
    }
    d->declined |= !measures;
}

/* Exchanges the name of each qubit's first wire with that of its last. */
static bool rename_wires(deferrer *d)
{
    kj_ir *ir = d->ir;
    uint32_t *names = kj_allocate(ir->qubits, sizeof *names);
    bool ok = names;
    for (uint32_t wire = 0; ok && wire < ir->qubits; wire++)
        names[wire] = wire;
    for (uint32_t qubit = 0; ok && qubit < d->circuit->qubits; qubit++) {
        names[qubit] = d->qubits[qubit].wire;
        names[d->qubits[qubit].wire] = qubit;
    }
    for (size_t i = 0; ok && i < ir->ops.count; i++) {
        kj_operand *operands = kj_operands(ir, &ir->ops.items[i]);
        for (uint32_t k = 0; k < ir->ops.items[i].operand_count; k++)
            operands[k] = kj_make_operand(names[kj_qubit_of(operands[k])], kj_role_of(operands[k]));
    }
    for (size_t i = 0; ok && i < d->kept.count; i++) {
        uint32_t wire = d->records.items[kj_qubit_of(d->kept.items[i])].wire;
        ok = KJ_PUSH(d->made->kept, kj_make_operand(names[wire], kj_role_of(d->kept.items[i])));
    }
    kj_free(names);
    return ok;
}

static bool goes_on(deferrer *d, const kj_query *query)
{
    const kj_ir *circuit = d->circuit, *ir = d->ir;
    d->out_of_memory |= d->truths.out_of_memory;
    d->declined |= d->truths.failed || ir->qubits > (query->given ? circuit->qubits : KJ_MAX_QUBITS) ||
                   ir->ops.count > OPS_FOR_EACH * circuit->ops.count + SPARE_OPS ||
                   ir->nodes.count > OPS_FOR_EACH * circuit->nodes.count + SPARE_NODES;
    return !d->declined && !d->out_of_memory;
}

static void defer_circuit(deferrer *d, const kj_query *query, const bool *skipped)
{
    const kj_ir *circuit = d->circuit;
    d->ir->variables = d->ir->bits = 0;
    kj_mark_variable_readers(circuit, d->reads_variables);
    for (uint32_t qubit = 0; qubit < circuit->qubits; qubit++) {
        d->qubits[qubit] = (qubit_state){.wire = qubit, .touched = query->given};
        set_superposed(d, &d->qubits[qubit], query->given);
    }
    for (size_t i = 0; goes_on(d, query) && i < circuit->ops.count; i++)
        if (!skipped[i])
            defer_op(d, &circuit->ops.items[i]);
    if (!goes_on(d, query))
        return;
    for (size_t i = 0; i < query->strings->items.count; i++)
        prepare_reading(d, query->strings->items.items[i]);
    kj_role role = query->readout == KJ_READ_PROBABILITIES ? KJ_ROLE_Z : KJ_ROLE_TARGET;
    for (uint32_t i = 0; query->qubits && i < query->qubit_count; i++)
        prepare_reading(d, kj_make_operand(query->qubits[i], role));
    if (query->readout == KJ_READ_SAMPLES)
        measure_sample(d, d->bits + circuit->bits);
    /* No op reads the variables' nodes any more, but whoever evaluates all the nodes does. */
    for (size_t i = 0; i < circuit->nodes.count; i++)
        if (d->reads_variables[i])
            d->ir->nodes.items[i] = (kj_node){KJ_NODE_EIGHTHS, 0, 0};
    d->out_of_memory |= goes_on(d, query) && !rename_wires(d);
}

bool kj_defer(const kj_ir *circuit, const kj_query *query, kj_deferral *deferral, bool *possible)
{
    deferrer d = {.circuit = circuit,
                  .made = deferral,
                  .ir = &deferral->ir,
                  .reached = KJ_TRUTH_ONE,
                  .variables = kj_allocate(circuit->variables, sizeof *d.variables),
                  .bits = kj_allocate((size_t)circuit->bits + kj_sample_bits(circuit), sizeof *d.bits),
                  .qubits = kj_allocate(circuit->qubits, sizeof *d.qubits),
                  .reads_variables = kj_allocate(circuit->nodes.count, sizeof *d.reads_variables)};
    bool *skipped = kj_allocate(circuit->ops.count, sizeof *skipped);
    d.out_of_memory = !d.variables || !d.bits || !d.qubits || !d.reads_variables || !skipped ||
                      !kj_truth_start(&d.truths) || !kj_ir_copy_data(circuit, d.ir) ||
                      (query->readout != KJ_READ_SAMPLES && !kj_mark_terminals(circuit, skipped));
    if (!d.out_of_memory)
        defer_circuit(&d, query, skipped);
    *possible = goes_on(&d, query);
    kj_truth_release(&d.truths);
    kj_ir_release(&d.body);
    void *const owned[] = {d.variables,     d.bits,       d.qubits,         d.reads_variables,
                           d.records.items, d.open.items, d.operands.items, d.arguments.items,
                           d.kept.items,    skipped};
    for (size_t i = 0; i < KJ_LENGTH(owned); i++)
        kj_free(owned[i]);
    return !d.out_of_memory;
}

void kj_deferral_release(kj_deferral *deferral)
{
    kj_ir_release(&deferral->ir);
    kj_free(deferral->kept.items);
    kj_free(deferral->postselections.items);
    *deferral = (kj_deferral){0};
}
