/* Reads saved IR. Nothing is folded or classed again: the text already says what is structure and what is
 * data. */
#include <inttypes.h>

#include "ir/classical_text.h"
#include "ir/gates.h"
#include "ir/parser.h"
#include "ir/text.h"
#include "ir/verify.h"

/* Ops */

/* operand = 'q' integer ('=0' | '=1')? | ('X' | 'Y' | 'Z') integer */
static kj_status parse_operands(ir_parser *p)
{
    for (p->operands.count = 0;;) {
        size_t start = next_offset(p);
        char letter = (char)kj_scan_peek(&p->in, 0);
        const char *found = memchr(kj_role_letters, letter, KJ_ROLE_IF_ZERO);
        if (!found || !kj_scan_sees_digit(&p->in, 1))
            return KJ_OK;
        p->in.at++;
        uint64_t qubit;
        kj_scan_integer(&p->in, &qubit);
        if (qubit >= p->ir->qubits)
            return FAIL(p, start, "there is no such qubit: the circuit has %u", p->ir->qubits);
        kj_role role = (kj_role)(found - kj_role_letters);
        if (role == KJ_ROLE_TARGET && kj_scan_text(&p->in, kj_role_suffixes[KJ_ROLE_IF_ZERO]))
            role = KJ_ROLE_IF_ZERO;
        else if (role == KJ_ROLE_TARGET && kj_scan_text(&p->in, kj_role_suffixes[KJ_ROLE_IF_ONE]))
            role = KJ_ROLE_IF_ONE;
        if (!KJ_PUSH(p->operands, kj_make_operand((uint32_t)qubit, role)))
            return kj_out_of_memory(p->error);
    }
}

/* bit = '->' 'c' integer */
static kj_status parse_bit(ir_parser *p, uint32_t *bit)
{
    if (!accept(p, "->"))
        return EXPECTED(p, "'->' and a bit");
    size_t start = next_offset(p);
    uint64_t index;
    if (!kj_scan_sees_digit(&p->in, 1) || !accept(p, "c") || !kj_scan_integer(&p->in, &index))
        return EXPECTED(p, "a bit such as c0");
    if (index >= p->ir->bits)
        return FAIL(p, start, "there is no such bit: the circuit has %u", p->ir->bits);
    *bit = (uint32_t)index;
    return KJ_OK;
}

static kj_status parse_part(ir_parser *p, bool negative)
{
    double value;
    if (!kj_scan_number(&p->in, &value))
        return EXPECTED(p, "an entry of the matrix, such as 0.5-0.5i, or ']'");
    return KJ_PUSH(p->entries, negative ? -value : value) ? KJ_OK : kj_out_of_memory(p->error);
}

/* matrix = '[' ('-'? number (('+' | '-') number 'i')? ','?)* ']', over any number of lines */
static kj_status parse_matrix(ir_parser *p)
{
    if (!accept(p, "["))
        return EXPECTED(p, "'[' and the entries of the matrix");
    p->entries.count = 0;
    for (kj_scan_lines(&p->in); !accept(p, "]"); kj_scan_lines(&p->in)) {
        KJ_TRY(parse_part(p, kj_scan_text(&p->in, "-")));
        bool negative = kj_scan_text(&p->in, "-");
        if (negative || kj_scan_text(&p->in, "+")) {
            KJ_TRY(parse_part(p, negative));
            if (!kj_scan_text(&p->in, "i"))
                return EXPECTED(p, "'i' after the imaginary part");
        } else if (!KJ_PUSH(p->entries, 0)) {
            return kj_out_of_memory(p->error);
        }
        accept(p, ",");
    }
    return KJ_OK;
}

static bool find_op(word name, kj_op *op)
{
    const kj_gate *gate = kj_gate_find(name.text, name.length);
    *op = (kj_op){.kind = KJ_OP_GATE, .variant = gate ? (uint16_t)(gate - kj_gates) : 0};
    if (gate)
        return true;
    for (op->kind = 0; op->kind < (uint16_t)KJ_OP_KINDS; op->kind++)
        if (op->kind != KJ_OP_GATE && kj_is_quantum(op) && !kj_is_internal(op) &&
            word_is(name, kj_op_name(op)))
            return true;
    return false;
}

static bool at_line_end(ir_parser *p)
{
    kj_scanner ahead = p->in;
    return kj_scan_lines(&ahead) || kj_scan_done(&ahead);
}

static kj_status parse_classical(ir_parser *p, word name)
{
    bool found;
    p->in.at = name.offset;
    KJ_TRY(kj_classical_parse(&p->in, p->ir, &p->structures, &found, p->error));
    if (found)
        return KJ_OK;
    return name.length ? FAIL(p, name.offset, "there is no operation '%.*s'", QUOTE(name))
                       : EXPECTED(p, "an operation or a declaration");
}

/* op = word arguments? flag? operand* (bit | matrix | '{')? */
static kj_status parse_op(ir_parser *p, word name)
{
    kj_op op;
    if (!find_op(name, &op))
        return parse_classical(p, name);
    const kj_op_traits *syntax = &kj_op_kinds[op.kind];
    uint32_t arguments[KJ_MAX_GATE_ANGLES] = {0};
    KJ_TRY(kj_ir_parse_arguments(p, name, kj_angle_count(&op), arguments));
    if (syntax->flag)
        op.variant = accept_word(p, syntax->flag);
    KJ_TRY(parse_operands(p));
    uint32_t count = (uint32_t)KJ_MIN(p->operands.count, UINT32_MAX);
    switch (syntax->tail) {
    case KJ_TAIL_NONE:
        if (!at_line_end(p))
            return EXPECTED(p, "an operand such as q0, X0 or q0=1");
        break;
    case KJ_TAIL_BIT: KJ_TRY(parse_bit(p, arguments)); break;
    case KJ_TAIL_VARIABLE:
        KJ_TRY(accept(p, "->") ? kj_ir_parse_variable(p, arguments) : EXPECTED(p, "'->'"));
        break;
    case KJ_TAIL_MATRIX:
        KJ_TRY(parse_matrix(p));
        return place(
            p, name.offset,
            kj_ir_add_matrix(p->ir, p->entries.items, p->entries.count, p->operands.items, count, p->error));
    case KJ_TAIL_BODY:
        if (!accept(p, "{"))
            return EXPECTED(p, "'{'");
        if (!KJ_PUSH(p->bodies, (open_body){p->ir->ops.count, name.offset}))
            return kj_out_of_memory(p->error);
        break;
    }
    return place(p, name.offset,
                 kj_ir_add(p->ir, op.kind, op.variant, p->operands.items, count, arguments, p->error));
}

static kj_status close_body(ir_parser *p)
{
    open_body body = p->bodies.items[--p->bodies.count];
    *kj_arguments(p->ir, &p->ir->ops.items[body.op]) = (uint32_t)(p->ir->ops.count - body.op - 1);
    return place(p, body.offset, kj_verify_block(p->ir, body.op, p->error));
}

/* Declarations */

static kj_status parse_size(ir_parser *p, word name, uint32_t limit, uint32_t *size)
{
    if (*size)
        return FAIL(p, name.offset, "'%.*s' is already given", QUOTE(name));
    size_t start = next_offset(p);
    uint64_t value;
    if (!kj_scan_integer(&p->in, &value))
        return EXPECTED(p, "a whole number");
    if (value > limit)
        return kj_fail_at(p->error, KJ_TOO_LARGE, p->in.source, start, "a circuit may have at most %u %.*s",
                          limit, QUOTE(name));
    *size = (uint32_t)value;
    return KJ_OK;
}

/* parameter = 'parameter' name indices */
static kj_status parse_parameter(ir_parser *p)
{
    word name;
    uint64_t shape[KJ_MAX_RANK];
    uint32_t rank;
    KJ_TRY(kj_ir_parse_name(p, "a parameter's name", &name));
    KJ_TRY(kj_ir_parse_indices(p, shape, &rank));
    return place(p, name.offset, kj_ir_add_parameter(p->ir, name.text, name.length, shape, rank, p->error));
}

/* state = 'state' name */
static kj_status parse_state(ir_parser *p)
{
    word name;
    KJ_TRY(kj_ir_parse_name(p, "a state's name", &name));
    if (!p->ir->qubits)
        return FAIL(p, name.offset, "the qubits must be declared before the state");
    return place(p, name.offset, kj_ir_add_state_input(p->ir, name.text, name.length, p->error));
}

/* extern = 'extern' name '"' signature '"' */
static kj_status parse_extern(ir_parser *p)
{
    word name;
    char signature[KJ_MAX_EXTERN_ARGUMENTS + 2] = "";
    KJ_TRY(kj_ir_parse_name(p, "an extern's name", &name));
    if (!accept(p, "\""))
        return EXPECTED(p, "a signature in quotation marks");
    for (size_t i = 0; !kj_scan_text(&p->in, "\""); p->in.at++) {
        if (i + 1 == sizeof signature || kj_scan_peek(&p->in, 0) < ' ')
            return EXPECTED(p, "a closing quotation mark");
        signature[i++] = (char)kj_scan_peek(&p->in, 0);
    }
    KJ_TRY(place(p, name.offset, kj_ir_add_extern(p->ir, name.text, name.length, signature, p->error)));
    kj_error_place(&p->ir->externs.items[p->ir->externs.count - 1].unbound, p->in.source, name.offset);
    return KJ_OK;
}

/* line = ('qubits' | 'bits' | 'variables') integer | parameter | state | extern | definition | op | '}' */
static kj_status parse_line(ir_parser *p)
{
    if (accept(p, "%"))
        return kj_ir_parse_definition(p);
    if (p->bodies.count && accept(p, "}"))
        return close_body(p);
    word name = read_word(p);
    if (word_is(name, "qubits"))
        return parse_size(p, name, KJ_MAX_QUBITS, &p->ir->qubits);
    if (word_is(name, "bits"))
        return parse_size(p, name, KJ_MAX_BITS, &p->ir->bits);
    if (word_is(name, "parameter"))
        return parse_parameter(p);
    if (word_is(name, "state"))
        return parse_state(p);
    if (word_is(name, "variables"))
        return parse_size(p, name, KJ_MAX_VARIABLES, &p->ir->variables);
    return word_is(name, "extern") ? parse_extern(p) : parse_op(p, name);
}

/* file = 'ketjit-ir' integer line*, each ended by a line end */
static kj_status parse_file(ir_parser *p)
{
    kj_scan_lines(&p->in);
    if (!accept(p, KJ_IR_MAGIC))
        return EXPECTED(p, "'" KJ_IR_MAGIC "' and a version");
    size_t start = next_offset(p);
    uint64_t version;
    if (!kj_scan_integer(&p->in, &version))
        return EXPECTED(p, "the version of the format");
    if (version == 0)
        return FAIL(p, start, "versions of the format start at 1");
    if (version > KJ_IR_VERSION)
        return FAIL(p, start,
                    "this IR has version %" PRIu64
                    ", but this ketjit reads up to version %d; upgrade ketjit to open it",
                    version, KJ_IR_VERSION);
    for (;;) {
        bool ended = kj_scan_lines(&p->in);
        if (kj_scan_done(&p->in))
            break;
        KJ_TRY(ended ? parse_line(p) : EXPECTED(p, "the end of the line"));
    }
    if (p->bodies.count)
        return FAIL(p, p->bodies.items[p->bodies.count - 1].offset, "this '{' is never closed");
    if (p->structures.open.count)
        return EXPECTED(p, "'}'");
    return KJ_OK;
}

bool kj_ir_text_detect(const kj_source *source)
{
    kj_scanner in = {source, 0};
    kj_scan_lines(&in);
    return kj_scan_text(&in, KJ_IR_MAGIC);
}

kj_status kj_ir_parse(const kj_source *source, kj_ir *ir, kj_error **error)
{
    KJ_TRY(kj_scan_refuse_strays(source, error));
    ir_parser p = {.in = {source, 0}, .ir = ir, .error = error};
    kj_status status = parse_file(&p);
    kj_free(p.definitions.items);
    kj_free(p.bodies.items);
    kj_free(p.structures.open.items);
    kj_free(p.operands.items);
    kj_free(p.entries.items);
    kj_free(p.unquoted.items);
    return status;
}
