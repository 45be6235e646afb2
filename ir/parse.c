/* Reads saved IR. Nothing is folded or classed again: the text already says what is structure and what is
 * data. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ir/angles.h"
#include "ir/classical_text.h"
#include "ir/gates.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "support/bits.h"
#include "support/scanner.h"

enum { MAX_NESTING = 200, MAX_QUOTED_NAME = 64 };

typedef struct definition {
    uint64_t name;
    kj_angle angle;
} definition;

typedef struct open_body {
    size_t op, offset;
} open_body;

typedef struct word {
    const char *text;
    size_t length, offset;
} word;

typedef struct parser {
    kj_scanner in;
    kj_ir *ir;
    kj_error **error;
    unsigned nesting;
    KJ_ARRAY(definition) definitions; /* by ascending name */
    KJ_ARRAY(open_body) bodies;
    kj_nesting structures;
    KJ_ARRAY(kj_operand) operands;
    KJ_ARRAY(double) entries;
    KJ_ARRAY(char) unquoted;
} parser;

#define FAIL(p, offset, ...) kj_fail_at((p)->error, KJ_INVALID, (p)->in.source, offset, __VA_ARGS__)
#define EXPECTED(p, what) kj_scan_expected(&(p)->in, what, (p)->error)
#define QUOTE(word) (int)KJ_MIN((word).length, MAX_QUOTED_NAME), (word).text

static kj_status place(parser *p, size_t offset, kj_status status)
{
    if (status != KJ_OK)
        kj_error_place(p->error, p->in.source, offset);
    return status;
}

static size_t next_offset(parser *p)
{
    kj_scan_spaces(&p->in);
    return p->in.at;
}

static bool accept(parser *p, const char *text)
{
    kj_scan_spaces(&p->in);
    return kj_scan_text(&p->in, text);
}

static word read_word(parser *p)
{
    size_t start = next_offset(p);
    for (;; p->in.at++) {
        unsigned char byte = kj_scan_peek(&p->in, 0), lower = byte | 0x20;
        bool letter = (lower >= 'a' && lower <= 'z') || byte == '_' || byte >= 0x80;
        if (!letter && !(p->in.at > start && kj_scan_sees_digit(&p->in, 0)))
            return (word){p->in.source->text + start, p->in.at - start, start};
    }
}

static bool word_is(word name, const char *text)
{
    return strlen(text) == name.length && memcmp(text, name.text, name.length) == 0;
}

static bool accept_word(parser *p, const char *text)
{
    word found = read_word(p);
    if (word_is(found, text))
        return true;
    p->in.at = found.offset;
    return false;
}

static int hex_digit(unsigned char byte)
{
    static const char digits[] = "0123456789ABCDEF";
    const char *found = memchr(digits, byte >= 'a' ? byte - ('a' - 'A') : byte, 16);
    return found ? (int)(found - digits) : -1;
}

/* name = word | '"' (byte | '\x' hex hex)* '"' */
static kj_status parse_name(parser *p, const char *what, word *name)
{
    *name = read_word(p);
    if (name->length)
        return KJ_OK;
    if (!accept(p, "\""))
        return EXPECTED(p, what);
    for (p->unquoted.count = 0; !kj_scan_text(&p->in, "\""); p->in.at++) {
        int byte = kj_scan_peek(&p->in, 0);
        if (byte < ' ')
            return EXPECTED(p, "a closing quotation mark");
        if (byte == '\\') {
            int high = hex_digit(kj_scan_peek(&p->in, 2)), low = hex_digit(kj_scan_peek(&p->in, 3));
            if (kj_scan_peek(&p->in, 1) != 'x' || high < 0 || low < 0)
                return EXPECTED(p, "an escape such as \\x22");
            byte = 16 * high + low;
            p->in.at += 3;
        }
        if (!KJ_PUSH(p->unquoted, (char)byte))
            return kj_out_of_memory(p->error);
    }
    *name = (word){p->unquoted.count ? p->unquoted.items : "", p->unquoted.count, name->offset};
    return KJ_OK;
}

/* indices = ('[' integer (',' integer)* ']')? */
static kj_status parse_indices(parser *p, uint64_t indices[KJ_MAX_RANK], uint32_t *count)
{
    *count = 0;
    if (!accept(p, "["))
        return KJ_OK;
    do {
        size_t offset = next_offset(p);
        if (*count == KJ_MAX_RANK)
            return FAIL(p, offset, "a parameter may have at most %d axes", KJ_MAX_RANK);
        if (!kj_scan_integer(&p->in, &indices[(*count)++]))
            return EXPECTED(p, "a whole number");
    } while (accept(p, ","));
    return accept(p, "]") ? KJ_OK : EXPECTED(p, "',' or ']'");
}

/* Angles */

static kj_status add_node(parser *p, uint32_t kind, uint32_t left, uint32_t right, kj_angle *angle)
{
    *angle = (kj_angle)p->ir->nodes.count;
    if (*angle == KJ_NO_ANGLE || !KJ_PUSH(p->ir->nodes, (kj_node){kind, left, right}))
        return kj_out_of_memory(p->error);
    return KJ_OK;
}

static kj_status parse_angle(parser *p, int level, kj_angle *angle);

/* constant = '-'? (number | number? 'pi'). Leaves KJ_NO_ANGLE if there is none. */
static kj_status parse_constant(parser *p, kj_angle *angle)
{
    size_t start = next_offset(p);
    double sign = kj_scan_text(&p->in, "-") ? -1 : 1, value = 1;
    size_t digits = p->in.at;
    bool numeric = kj_scan_number(&p->in, &value), bare_zero = value == 0 && p->in.at == digits + 1;
    if (kj_scan_peek(&p->in, 0) == 'p' && accept_word(p, "pi")) {
        if (!(8 * value <= INT32_MAX) || 8 * value != floor(8 * value))
            return FAIL(p, start,
                        "a factor of pi must be a multiple of 0.125, below 2^28; write other angles as "
                        "plain numbers");
        return add_node(p, KJ_NODE_EIGHTHS, (uint32_t)(int32_t)(8 * sign * value), 0, angle);
    }
    if (!numeric) {
        p->in.at = start;
        *angle = KJ_NO_ANGLE;
        return KJ_OK;
    }
    if (bare_zero)
        return add_node(p, KJ_NODE_EIGHTHS, 0, 0, angle);
    if (!isfinite(value))
        return FAIL(p, start, "this number is too large");
    if (p->ir->numbers.count >= UINT32_MAX || !KJ_PUSH(p->ir->numbers, sign * value))
        return kj_out_of_memory(p->error);
    return add_node(p, KJ_NODE_NUMBER, (uint32_t)p->ir->numbers.count - 1, 0, angle);
}

static int compare_definitions(const void *a, const void *b)
{
    uint64_t left = ((const definition *)a)->name, right = ((const definition *)b)->name;
    return (left > right) - (left < right);
}

/* reference = '%' integer */
static kj_status parse_reference(parser *p, kj_angle *angle)
{
    size_t start = p->in.at - 1;
    definition key = {0};
    if (!kj_scan_integer(&p->in, &key.name))
        return EXPECTED(p, "a number after '%'");
    const definition *found = NULL;
    if (p->definitions.count)
        found = bsearch(&key, p->definitions.items, p->definitions.count, sizeof key, compare_definitions);
    if (!found)
        return FAIL(p, start, "%%%" PRIu64 " is not defined above", key.name);
    *angle = found->angle;
    return KJ_OK;
}

/* element = name indices. Not inlined, so that its arrays stay out of the recursion's frames. */
__attribute__((noinline)) static kj_status parse_element(parser *p, word name, kj_angle *angle)
{
    const kj_parameter *parameter = kj_ir_find_parameter(p->ir, name.text, name.length);
    if (!parameter)
        return FAIL(p, name.offset, "the parameter '%.*s' is not declared", QUOTE(name));
    uint64_t indices[KJ_MAX_RANK], element = 0;
    uint32_t count;
    KJ_TRY(parse_indices(p, indices, &count));
    if (count != parameter->rank)
        return FAIL(p, name.offset, "'%.*s' takes %u %s, not %u", QUOTE(name), parameter->rank,
                    parameter->rank == 1 ? "index" : "indices", count);
    for (uint32_t axis = 0; axis < count; axis++) {
        if (indices[axis] >= parameter->shape[axis])
            return FAIL(p, name.offset,
                        "index %" PRIu64 " is past the end of '%.*s', whose axis has length %" PRIu64,
                        indices[axis], QUOTE(name), parameter->shape[axis]);
        element = element * parameter->shape[axis] + indices[axis];
    }
    return add_node(p, KJ_NODE_PARAMETER, parameter->first_element + (uint32_t)element, 0, angle);
}

/* arguments = '(' angle (',' angle)* ')' */
static kj_status parse_arguments(parser *p, word name, uint32_t count, kj_angle *angles)
{
    uint32_t given = 0;
    if (accept(p, "(")) {
        do {
            kj_angle extra;
            KJ_TRY(parse_angle(p, KJ_SUM_LEVEL, given < count ? &angles[given] : &extra));
            given++;
        } while (accept(p, ","));
        if (!accept(p, ")"))
            return EXPECTED(p, "',' or ')'");
    }
    if (given != count)
        return FAIL(p, name.offset, "'%.*s' takes %u angle%s, but %u %s given", QUOTE(name), count,
                    count == 1 ? "" : "s", given, given == 1 ? "was" : "were");
    return KJ_OK;
}

/* variable = 'v' integer */
static kj_status parse_variable(parser *p, uint32_t *variable)
{
    size_t start = next_offset(p);
    uint64_t index;
    if (!kj_scan_sees_digit(&p->in, 1) || !accept(p, "v") || !kj_scan_integer(&p->in, &index))
        return EXPECTED(p, "a variable such as v0");
    if (index >= p->ir->variables)
        return FAIL(p, start, "there is no such variable: the circuit has %u", p->ir->variables);
    *variable = (uint32_t)index;
    return KJ_OK;
}

/* atom = 'value(' variable ')' | constant | reference | '-' atom | '(' angle ')' | word arguments | element
 */
static kj_status parse_atom(parser *p, kj_angle *angle)
{
    KJ_TRY(parse_constant(p, angle));
    if (*angle != KJ_NO_ANGLE)
        return KJ_OK;
    if (accept(p, "%"))
        return parse_reference(p, angle);
    if (accept(p, "-")) {
        KJ_TRY(parse_angle(p, KJ_ATOM_LEVEL, angle));
        return add_node(p, KJ_NODE_NEGATE, *angle, 0, angle);
    }
    if (accept(p, "(")) {
        KJ_TRY(parse_angle(p, KJ_SUM_LEVEL, angle));
        return accept(p, ")") ? KJ_OK : EXPECTED(p, "')'");
    }
    if (accept(p, "value(")) {
        KJ_TRY(parse_variable(p, angle));
        return accept(p, ")") ? add_node(p, KJ_NODE_VARIABLE, *angle, 0, angle) : EXPECTED(p, "')'");
    }
    word name;
    KJ_TRY(parse_name(p, "an angle", &name));
    if (kj_scan_peek(&p->in, 0) != '(')
        return parse_element(p, name, angle);
    kj_node_kind function = kj_function_find(name.text, name.length);
    if (function == KJ_NODE_KINDS)
        return FAIL(p, name.offset, "there is no function '%.*s'", QUOTE(name));
    name.text = kj_function_name(function); /* its arguments may overwrite a quoted name */
    kj_angle operands[2] = {0};
    KJ_TRY(parse_arguments(p, name, kj_node_arity(function), operands));
    return add_node(p, function, operands[0], operands[1], angle);
}

/* Takes an operator that binds at least as tightly as `level`, or returns KJ_NODE_KINDS. */
static uint32_t accept_operator(parser *p, int level)
{
    for (uint32_t kind = 0; kind < KJ_NODE_KINDS; kind++)
        if (kj_node_operator(kind) && kj_node_level(kind) >= level &&
            accept(p, (char[]){kj_node_operator(kind), '\0'}))
            return kind;
    return KJ_NODE_KINDS;
}

/* angle = atom (('+' | '-' | '*' | '/') atom)* */
static kj_status parse_angle(parser *p, int level, kj_angle *angle)
{
    if (++p->nesting > MAX_NESTING)
        return kj_fail_at(p->error, KJ_TOO_LARGE, p->in.source, p->in.at,
                          "an angle may nest at most %d deep; name a part of it with '%%'", MAX_NESTING);
    KJ_TRY(parse_atom(p, angle));
    for (uint32_t kind; (kind = accept_operator(p, level)) != KJ_NODE_KINDS;) {
        kj_angle right;
        KJ_TRY(parse_angle(p, kj_node_level(kind) + 1, &right));
        KJ_TRY(add_node(p, kind, *angle, right, angle));
    }
    p->nesting--;
    return KJ_OK;
}

/* definition = '%' integer '=' angle */
static kj_status parse_definition(parser *p)
{
    size_t start = p->in.at - 1;
    definition made = {0};
    if (!kj_scan_integer(&p->in, &made.name))
        return EXPECTED(p, "a number after '%'");
    if (p->definitions.count && made.name <= p->definitions.items[p->definitions.count - 1].name)
        return FAIL(p, start, "each definition needs a larger number than the one before");
    if (!accept(p, "="))
        return EXPECTED(p, "'='");
    KJ_TRY(parse_angle(p, KJ_SUM_LEVEL, &made.angle));
    return KJ_PUSH(p->definitions, made) ? KJ_OK : kj_out_of_memory(p->error);
}

/* Ops */

/* operand = 'q' integer ('=0' | '=1')? | ('X' | 'Y' | 'Z') integer */
static kj_status parse_operands(parser *p)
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
        for (kj_role control = KJ_ROLE_IF_ZERO; role == KJ_ROLE_TARGET && control <= KJ_ROLE_IF_ONE;
             control++)
            if (kj_scan_text(&p->in, kj_role_suffixes[control]))
                role = control;
        if (!KJ_PUSH(p->operands, kj_make_operand((uint32_t)qubit, role)))
            return kj_out_of_memory(p->error);
    }
}

/* bit = '->' 'c' integer */
static kj_status parse_bit(parser *p, uint32_t *bit)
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

static kj_status parse_part(parser *p, bool negative)
{
    double value;
    if (!kj_scan_number(&p->in, &value))
        return EXPECTED(p, "an entry of the matrix, such as 0.5-0.5i, or ']'");
    return KJ_PUSH(p->entries, negative ? -value : value) ? KJ_OK : kj_out_of_memory(p->error);
}

/* matrix = '[' ('-'? number (('+' | '-') number 'i')? ','?)* ']', over any number of lines */
static kj_status parse_matrix(parser *p)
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
    for (op->kind = KJ_OP_GATE + 1; op->kind < KJ_OP_COMPUTE; op->kind++)
        if (!kj_is_internal(op) && word_is(name, kj_op_name(op)))
            return true;
    return false;
}

static bool at_line_end(parser *p)
{
    kj_scanner ahead = p->in;
    return kj_scan_lines(&ahead) || kj_scan_done(&ahead);
}

static kj_status parse_classical(parser *p, word name)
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
static kj_status parse_op(parser *p, word name)
{
    kj_op op;
    if (!find_op(name, &op))
        return parse_classical(p, name);
    kj_op_syntax syntax = kj_op_syntaxes[op.kind];
    uint32_t arguments[KJ_MAX_GATE_ANGLES] = {0};
    KJ_TRY(parse_arguments(p, name, kj_angle_count(&op), arguments));
    if (syntax.flag)
        op.variant = accept_word(p, syntax.flag);
    KJ_TRY(parse_operands(p));
    uint32_t count = (uint32_t)KJ_MIN(p->operands.count, UINT32_MAX);
    switch (syntax.tail) {
    case KJ_TAIL_NONE:
        if (!at_line_end(p))
            return EXPECTED(p, "an operand such as q0, X0 or q0=1");
        break;
    case KJ_TAIL_BIT: KJ_TRY(parse_bit(p, arguments)); break;
    case KJ_TAIL_VARIABLE:
        KJ_TRY(accept(p, "->") ? parse_variable(p, arguments) : EXPECTED(p, "'->'"));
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

static kj_status close_body(parser *p)
{
    open_body body = p->bodies.items[--p->bodies.count];
    *kj_arguments(p->ir, &p->ir->ops.items[body.op]) = (uint32_t)(p->ir->ops.count - body.op - 1);
    return place(p, body.offset, kj_verify_block(p->ir, body.op, p->error));
}

/* Declarations */

static kj_status parse_size(parser *p, word name, uint32_t limit, uint32_t *size)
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
static kj_status parse_parameter(parser *p)
{
    word name;
    uint64_t shape[KJ_MAX_RANK];
    uint32_t rank;
    KJ_TRY(parse_name(p, "a parameter's name", &name));
    KJ_TRY(parse_indices(p, shape, &rank));
    return place(p, name.offset, kj_ir_add_parameter(p->ir, name.text, name.length, shape, rank, p->error));
}

/* state = 'state' name */
static kj_status parse_state(parser *p)
{
    word name;
    KJ_TRY(parse_name(p, "a state's name", &name));
    if (!p->ir->qubits)
        return FAIL(p, name.offset, "the qubits must be declared before the state");
    return place(p, name.offset, kj_ir_add_state_input(p->ir, name.text, name.length, p->error));
}

/* extern = 'extern' name '"' signature '"' */
static kj_status parse_extern(parser *p)
{
    word name;
    char signature[KJ_MAX_EXTERN_ARGUMENTS + 2] = "";
    KJ_TRY(parse_name(p, "an extern's name", &name));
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
static kj_status parse_line(parser *p)
{
    if (accept(p, "%"))
        return parse_definition(p);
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
static kj_status parse_file(parser *p)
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
    parser p = {.in = {source, 0}, .ir = ir, .error = error};
    kj_status status = parse_file(&p);
    kj_free(p.definitions.items);
    kj_free(p.bodies.items);
    kj_free(p.structures.open.items);
    kj_free(p.operands.items);
    kj_free(p.entries.items);
    kj_free(p.unquoted.items);
    return status;
}
