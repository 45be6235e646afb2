/* Finds out whether a long loop ends within the reader's limits, without unrolling it.
 *
 * The rest of the loop is written once, as a loop of the IR. Only its classical ops are run, at a few
 * nanoseconds each, and its gates are counted. Then the reader is put back as it was.
 *
 *     int i = 0; while (i != 5) { i += 2; h q; }      is refused, once 2^25 gates have been counted
 *
 * What comes of a measurement, an input or an extern is unknown. If that could end the loop, the scout gives
 * up. */
#include "frontend/qasm/reader.h"

typedef struct instruction {
    uint16_t kind, variant;
    uint32_t result, a, b; /* a jump goes to `a`, and an END only if `result` is set. A run of gates is one
                              instruction, whose `a` counts them */
} instruction;

typedef struct scout {
    KJ_ARRAY(instruction) code;
    KJ_ARRAY(uint32_t) open; /* the instruction that began each structure, or its ELSE */
    kj_word *variables;
    bool *is_known;
    uint32_t outermost; /* the LOOP that is scouted, which closes last */
} scout;

/* Aims the jumps that wait for the end of the innermost structure. A BREAK's `b` is the depth that it leaves
 * to. */
static bool close_structure(scout *s)
{
    uint32_t first = s->open.items[--s->open.count];
    bool repeats = s->code.items[first].variant == KJ_CONTROL_LOOP;
    if (!KJ_PUSH(s->code,
                 (instruction){KJ_OP_CONTROL, KJ_CONTROL_END, repeats, first, (uint32_t)s->open.count}))
        return false;
    uint32_t end = (uint32_t)s->code.count;
    s->outermost = repeats ? first : s->outermost;
    s->code.items[first].a = end;
    for (instruction *i = s->code.items; i < s->code.items + end; i++)
        if (i->kind == KJ_OP_CONTROL && i->variant == KJ_CONTROL_BREAK && !i->a && i->b == s->open.count)
            i->a = end;
    return true;
}

static bool add_control(scout *s, kj_control control, uint32_t argument)
{
    uint32_t here = (uint32_t)s->code.count;
    if (control == KJ_CONTROL_END)
        return s->open.count && close_structure(s);
    if (control == KJ_CONTROL_STOP || (control == KJ_CONTROL_BREAK && argument > s->open.count) ||
        (control == KJ_CONTROL_ELSE && !s->open.count))
        return false;
    if (control == KJ_CONTROL_CLASH)
        return true;
    if (control == KJ_CONTROL_ELSE)
        s->code.items[s->open.items[--s->open.count]].a = here + 1;
    uint32_t b = control == KJ_CONTROL_BREAK ? (uint32_t)s->open.count - argument : argument;
    return KJ_PUSH(s->code, (instruction){KJ_OP_CONTROL, control, 0, 0, b}) &&
           (control == KJ_CONTROL_BREAK || KJ_PUSH(s->open, here));
}

/* An OBSERVE stands for whatever makes its variable unknown. */
static bool add_op(scout *s, const kj_op *op, const uint32_t *arguments)
{
    if (op->kind == KJ_OP_CONTROL)
        return add_control(s, op->variant, *arguments);
    if (kj_computes(op, KJ_COMPUTE_STORE) || kj_computes(op, KJ_COMPUTE_ARGUMENT))
        return true;
    if (op->kind == KJ_OP_OBSERVE ||
        (op->kind == KJ_OP_COMPUTE && op->variant > KJ_COMPUTE_CONSTANT && op->variant < KJ_COMPUTE_COPY))
        return KJ_PUSH(s->code, (instruction){KJ_OP_OBSERVE, .result = arguments[0]});
    if (op->kind != KJ_OP_COMPUTE && s->code.count && s->code.items[s->code.count - 1].kind == KJ_OP_GATE)
        return ++s->code.items[s->code.count - 1].a;
    if (op->kind != KJ_OP_COMPUTE)
        return KJ_PUSH(s->code, (instruction){KJ_OP_GATE, .a = 1});
    uint32_t second = arguments[kj_computation_arity(op->variant) == 1 ? 1 : 2];
    return KJ_PUSH(s->code, (instruction){KJ_OP_COMPUTE, op->variant, arguments[0], arguments[1], second});
}

/* Passes over an IF whose condition is unknown, from just after it. False if it may leave what holds it. */
static bool skip_choice(const scout *s, size_t *next, int64_t *gates)
{
    size_t farthest = 0;
    for (uint32_t depth = 1; depth;) {
        const instruction *i = &s->code.items[(*next)++];
        if (i->kind == KJ_OP_GATE)
            --*gates; /* Unrolling may find that it needs fewer than this has. */
        else if (i->kind != KJ_OP_CONTROL)
            s->is_known[i->result] = false;
        else if (i->variant == KJ_CONTROL_BREAK)
            farthest = i->a > farthest ? i->a : farthest;
        else
            depth += (uint32_t)kj_opens_structure(i->variant) - (i->variant == KJ_CONTROL_END);
    }
    return farthest <= *next;
}

static void compute(const scout *s, instruction i)
{
    kj_word *v = s->variables;
    if (i.variant == KJ_COMPUTE_CONSTANT)
        v[i.result].bits = i.a | (uint64_t)i.b << 32;
    s->is_known[i.result] = i.variant == KJ_COMPUTE_CONSTANT ||
                            (s->is_known[i.a] && s->is_known[i.b] &&
                             kj_compute(i.variant, v[i.a], v[i.b], &v[i.result], NULL) == KJ_OK);
}

/* Whether the code makes more than `gates`, or repeats its outermost loop more than `turns` times. */
static bool overruns(const scout *s, int64_t gates, int64_t turns)
{
    int64_t inner_turns = turns;
    for (size_t next = 0; next < s->code.count && gates >= 0 && turns >= 0;) {
        const instruction i = s->code.items[next++];
        if (i.kind == KJ_OP_GATE) {
            gates -= i.a;
        } else if (i.kind == KJ_OP_COMPUTE) {
            compute(s, i);
        } else if (i.kind == KJ_OP_OBSERVE) {
            s->is_known[i.result] = false;
        } else if (i.variant == KJ_CONTROL_END && i.result) {
            next = i.a + 1;
            int64_t left = i.a == s->outermost ? --turns : --inner_turns;
            if (inner_turns < 0 || (!(left % QASM_POLLED_STEPS) && !kj_may_go_on()))
                return false;
        } else if (i.variant == KJ_CONTROL_IF && !s->is_known[i.b]) {
            if (!skip_choice(s, &next, &gates))
                return false;
        } else if (i.variant == KJ_CONTROL_IF
                       ? !s->variables[i.b].bits
                       : i.variant == KJ_CONTROL_ELSE || i.variant == KJ_CONTROL_BREAK) {
            next = i.a;
        }
    }
    return gates < 0 || turns < 0;
}

static bool never_fits(const qasm_reader *reader, const kj_ir *before, int64_t turns)
{
    const kj_ir *ir = reader->ir;
    scout s = {.variables = kj_allocate(ir->variables + 1, sizeof *s.variables),
               .is_known = kj_allocate(ir->variables + 1, 1)};
    bool known = s.variables && s.is_known;
    for (size_t i = before->ops.count; known && i < ir->ops.count; i++)
        known = add_op(&s, &ir->ops.items[i], kj_arguments(ir, &ir->ops.items[i]));
    known = known && !s.open.count && overruns(&s, KJ_MAX_OPS - (int64_t)before->ops.count, turns);
    void *const owned[] = {s.code.items, s.open.items, s.variables, s.is_known};
    for (size_t i = 0; i < KJ_LENGTH(owned); i++)
        kj_free(owned[i]);
    return known;
}

/* Elaborates on a copy of the reader, which shares only its names and its arenas. */
kj_status qasm_scout(qasm_reader *reader, const qasm_loop *loop, int64_t steps_in_turn)
{
    if (loop->node->holds & HOLDS_JUMP || reader->gate_calls || reader->assumptions)
        return KJ_OK;
    kj_error *ignored = NULL;
    kj_text warnings = {0};
    kj_ir before = *reader->ir;
    qasm_reader copy = *reader;
    copy.error = &ignored;
    copy.warnings = &warnings;
    copy.frame = NULL;
    copy.unsettled++;
    memset(&copy.cells, 0, sizeof copy.cells);
    memset(&copy.warned, 0, sizeof copy.warned);
    memset(&copy.free_variables, 0, sizeof copy.free_variables);
    memset(&copy.temporaries, 0, sizeof copy.temporaries);
    bool overrun = KJ_APPEND(copy.cells, reader->cells.items, reader->cells.count) &&
                   KJ_RESERVE(copy.free_variables, before.variables + 1) && qasm_roll(&copy, loop) == KJ_OK &&
                   never_fits(&copy, &before, reader->steps_left / steps_in_turn);

    for (; copy.newest != reader->newest; copy.newest = copy.newest->older)
        copy.newest->symbol->binding = copy.newest->shadowed;
    kj_arena_rewind(&copy.scratch, reader->scratch.top);
    reader->scratch = copy.scratch;
    reader->operands.items = copy.operands.items;
    reader->operands.capacity = copy.operands.capacity;
    reader->taken = copy.taken;
    reader->unsettled = copy.unsettled + 1;
    kj_ir *ir = reader->ir;
    ir->ops.count = before.ops.count;
    ir->words.count = before.words.count;
    ir->nodes.count = before.nodes.count;
    ir->numbers.count = before.numbers.count;
    ir->qubits = before.qubits;
    ir->variables = before.variables;
    ir->zero_bits = before.zero_bits;
    void *const owned[] = {copy.cells.items, copy.warned.items, copy.free_variables.items,
                           copy.temporaries.items};
    for (size_t i = 0; i < KJ_LENGTH(owned); i++)
        kj_free(owned[i]);
    kj_text_release(&warnings);
    kj_error_free(ignored);
    if (!overrun)
        return KJ_OK;
    return qasm_refuse(reader, loop->node->at,
                       "this loop passes the limit of %d operations or of %d steps; does a loop never end?",
                       KJ_MAX_OPS, QASM_MAX_STEPS);
}
