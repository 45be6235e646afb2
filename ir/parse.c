/* Reads saved IR. Nothing is folded or classed again: the text already says what is structure and what is
 * data. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ir/angles.h"
#include "ir/classical.h"
#include "ir/gates.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "support/bits.h"
#include "support/scanner.h"

enum { MAX_QUOTED_NAME = 64, MAX_NESTING = 200 };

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

typedef struct ir_parser {
    kj_scanner in;
    kj_ir *ir;
    unsigned nesting;
    KJ_ARRAY(definition) definitions; /* by ascending name */
    KJ_ARRAY(open_body) bodies;
    kj_nesting structures;
    KJ_ARRAY(kj_operand) operands;
    KJ_ARRAY(double) entries;
    KJ_ARRAY(char) unquoted;
} ir_parser;

#define QUOTE(word) (int)KJ_MIN((word).length, MAX_QUOTED_NAME), (word).text

static size_t next_offset(ir_parser *p)
{
    kj_scan_spaces(&p->in);
    return p->in.at;
}

static word read_word(ir_parser *p)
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

static bool accept_word(ir_parser *p, const char *text)
{
    word found = read_word(p);
    if (word_is(found, text))
        return true;
    p->in.at = found.offset;
    return false;
}

/* Names and angles */

static int hex_digit(unsigned char byte)
{
    static const char digits[] = "0123456789ABCDEF";
    const char *found = strchr(digits, byte >= 'a' ? byte - ('a' - 'A') : byte);
    return found && byte ? (int)(found - digits) : -1;
}

/* name = word | '"' (byte | '\x' hex hex)* '"' */
static kj_status parse_name(ir_parser *p, const char *what, word *name)
{
    *name = read_word(p);
    if (name->length)
        return KJ_OK;
    if (!kj_scan_accept(&p->in, "\""))
        return kj_scan_expected(&p->in, what);
    for (p->unquoted.count = 0; !kj_scan_text(&p->in, "\""); p->in.at++) {
        int byte = kj_scan_peek(&p->in, 0);
        if (byte < ' ')
            return kj_scan_expected(&p->in, "a closing quotation mark");
        if (byte == '\\') {
            int high = hex_digit(kj_scan_peek(&p->in, 2)), low = hex_digit(kj_scan_peek(&p->in, 3));
            if (kj_scan_peek(&p->in, 1) != 'x' || high < 0 || low < 0)
                return kj_scan_expected(&p->in, "an escape such as \\x22");
            byte = 16 * high + low;
            p->in.at += 3;
        }
        if (!KJ_PUSH(p->unquoted, (char)byte))
            return kj_out_of_memory(p->in.error);
    }
    *name = (word){p->unquoted.count ? p->unquoted.items : "", p->unquoted.count, name->offset};
    return KJ_OK;
}

/* indices = ('[' integer (',' integer)* ']')? */
static kj_status parse_indices(ir_parser *p, uint64_t indices[KJ_MAX_RANK], uint32_t *count)
{
    *count = 0;
    if (!kj_scan_accept(&p->in, "["))
        return KJ_OK;
    do {
        size_t offset = next_offset(p);
        if (*count == KJ_MAX_RANK)
            return kj_scan_fail(&p->in, offset, "a parameter may have at most %d axes", KJ_MAX_RANK);
        if (!kj_scan_integer(&p->in, &indices[(*count)++]))
            return kj_scan_expected(&p->in, "a whole number");
    } while (kj_scan_accept(&p->in, ","));
    return kj_scan_accept(&p->in, "]") ? KJ_OK : kj_scan_expected(&p->in, "',' or ']'");
}

static kj_status add_node(ir_parser *p, uint32_t kind, uint32_t left, uint32_t right, kj_angle *angle)
{
    *angle = (kj_angle)p->ir->nodes.count;
    if (*angle == KJ_NO_ANGLE || !KJ_PUSH(p->ir->nodes, (kj_node){kind, left, right}))
        return kj_out_of_memory(p->in.error);
    return KJ_OK;
}

static kj_status parse_angle(ir_parser *p, int level, kj_angle *angle);

/* constant = '-'? (number | number? 'pi'). Leaves KJ_NO_ANGLE if there is none. */
static kj_status parse_constant(ir_parser *p, kj_angle *angle)
{
    size_t start = next_offset(p);
    double sign = kj_scan_text(&p->in, "-") ? -1 : 1, value = 1;
    size_t digits = p->in.at;
    bool numeric = kj_scan_number(&p->in, &value), bare_zero = value == 0 && p->in.at == digits + 1;
    if (kj_scan_peek(&p->in, 0) == 'p' && accept_word(p, "pi")) {
        if (!(8 * value <= INT32_MAX) || 8 * value != floor(8 * value))
            return kj_scan_fail(
                &p->in, start,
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
        return kj_scan_fail(&p->in, start, "this number is too large");
    if (p->ir->numbers.count >= UINT32_MAX || !KJ_PUSH(p->ir->numbers, sign * value))
        return kj_out_of_memory(p->in.error);
    return add_node(p, KJ_NODE_NUMBER, (uint32_t)p->ir->numbers.count - 1, 0, angle);
}

static int compare_definitions(const void *a, const void *b)
{
    uint64_t left = ((const definition *)a)->name, right = ((const definition *)b)->name;
    return (left > right) - (left < right);
}

/* reference = '%' integer */
static kj_status parse_reference(ir_parser *p, kj_angle *angle)
{
    size_t start = p->in.at - 1;
    definition key = {0};
    if (!kj_scan_integer(&p->in, &key.name))
        return kj_scan_expected(&p->in, "a number after '%'");
    const definition *found = NULL;
    if (p->definitions.count)
        found = bsearch(&key, p->definitions.items, p->definitions.count, sizeof key, compare_definitions);
    if (!found)
        return kj_scan_fail(&p->in, start, "%%%" PRIu64 " is not defined above", key.name);
    *angle = found->angle;
    return KJ_OK;
}

/* element = name indices. Not inlined, so that its arrays stay out of the recursion's frames. */
__attribute__((noinline)) static kj_status parse_element(ir_parser *p, word name, kj_angle *angle)
{
    const kj_parameter *parameter = kj_ir_find_parameter(p->ir, name.text, name.length);
    if (!parameter)
        return kj_scan_fail(&p->in, name.offset, "the parameter '%.*s' is not declared", QUOTE(name));
    uint64_t indices[KJ_MAX_RANK], element = 0;
    uint32_t count;
    KJ_TRY(parse_indices(p, indices, &count));
    if (count != parameter->rank)
        return kj_scan_fail(&p->in, name.offset, "'%.*s' takes %u %s, not %u", QUOTE(name), parameter->rank,
                            parameter->rank == 1 ? "index" : "indices", count);
    for (uint32_t axis = 0; axis < count; axis++) {
        if (indices[axis] >= parameter->shape[axis])
            return kj_scan_fail(&p->in, name.offset,
                                "index %" PRIu64 " is past the end of '%.*s', whose axis has length %" PRIu64,
                                indices[axis], QUOTE(name), parameter->shape[axis]);
        element = element * parameter->shape[axis] + indices[axis];
    }
    return add_node(p, KJ_NODE_PARAMETER, parameter->first_element + (uint32_t)element, 0, angle);
}

/* arguments = '(' angle (',' angle)* ')' */
static kj_status parse_arguments(ir_parser *p, const char *name, size_t offset, uint32_t count,
                                 kj_angle *angles)
{
    uint32_t given = 0;
    if (kj_scan_accept(&p->in, "(")) {
        do {
            kj_angle extra;
            KJ_TRY(parse_angle(p, KJ_SUM_LEVEL, given < count ? &angles[given] : &extra));
            given++;
        } while (kj_scan_accept(&p->in, ","));
        if (!kj_scan_accept(&p->in, ")"))
            return kj_scan_expected(&p->in, "',' or ')'");
    }
    return kj_scan_place(&p->in, offset, kj_check_count(name, "takes", count, "angle", given, p->in.error));
}

/* bit = 'c' integer; variable = 'v' integer */
static kj_status parse_bit_or_variable(ir_parser *p, bool is_bit, uint32_t *number)
{
    size_t start = next_offset(p);
    uint32_t count = is_bit ? p->ir->bits : p->ir->variables;
    uint64_t index;
    if (!kj_scan_sees_digit(&p->in, 1) || !kj_scan_text(&p->in, is_bit ? "c" : "v") ||
        !kj_scan_integer(&p->in, &index))
        return kj_scan_expected(&p->in, is_bit ? "a bit such as c0" : "a variable such as v0");
    if (index >= count)
        return kj_scan_fail(&p->in, start, "there is no such %s: the circuit has %u",
                            is_bit ? "bit" : "variable", count);
    *number = (uint32_t)index;
    return KJ_OK;
}

/* atom = 'value(' variable ')' | constant | reference | '-' atom | '(' angle ')' | word arguments | element
 */
static kj_status parse_atom(ir_parser *p, kj_angle *angle)
{
    KJ_TRY(parse_constant(p, angle));
    if (*angle != KJ_NO_ANGLE)
        return KJ_OK;
    if (kj_scan_accept(&p->in, "%"))
        return parse_reference(p, angle);
    if (kj_scan_accept(&p->in, "-")) {
        KJ_TRY(parse_angle(p, KJ_ATOM_LEVEL, angle));
        return add_node(p, KJ_NODE_NEGATE, *angle, 0, angle);
    }
    if (kj_scan_accept(&p->in, "(")) {
        KJ_TRY(parse_angle(p, KJ_SUM_LEVEL, angle));
        return kj_scan_accept(&p->in, ")") ? KJ_OK : kj_scan_expected(&p->in, "')'");
    }
    if (kj_scan_accept(&p->in, "value(")) {
        KJ_TRY(parse_bit_or_variable(p, false, angle));
        return kj_scan_accept(&p->in, ")") ? add_node(p, KJ_NODE_VARIABLE, *angle, 0, angle)
                                           : kj_scan_expected(&p->in, "')'");
    }
    word name;
    KJ_TRY(parse_name(p, "an angle", &name));
    if (kj_scan_peek(&p->in, 0) != '(')
        return parse_element(p, name, angle);
    kj_node_kind function = kj_function_find(name.text, name.length);
    if (function == KJ_NODE_KINDS)
        return kj_scan_fail(&p->in, name.offset, "there is no function '%.*s'", QUOTE(name));
    kj_angle operands[2] = {0};
    KJ_TRY(parse_arguments(p, kj_function_name(function), name.offset, kj_node_arity(function), operands));
    return add_node(p, function, operands[0], operands[1], angle);
}

/* Takes an operator that binds at least as tightly as `level`, or returns KJ_NODE_KINDS. */
static uint32_t accept_operator(ir_parser *p, int level)
{
    for (uint32_t kind = 0; kind < KJ_NODE_KINDS; kind++)
        if (kj_node_operator(kind) && kj_node_level(kind) >= level &&
            kj_scan_accept(&p->in, (char[]){kj_node_operator(kind), '\0'}))
            return kind;
    return KJ_NODE_KINDS;
}

/* angle = atom (('+' | '-' | '*' | '/') atom)* */
static kj_status parse_angle(ir_parser *p, int level, kj_angle *angle)
{
    if (++p->nesting > MAX_NESTING)
        return kj_fail_at(p->in.error, KJ_TOO_LARGE, p->in.source, p->in.at,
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
static kj_status parse_definition(ir_parser *p)
{
    size_t start = p->in.at - 1;
    definition made = {0};
    if (!kj_scan_integer(&p->in, &made.name))
        return kj_scan_expected(&p->in, "a number after '%'");
    if (p->definitions.count && made.name <= p->definitions.items[p->definitions.count - 1].name)
        return kj_scan_fail(&p->in, start, "each definition needs a larger number than the one before");
    if (!kj_scan_accept(&p->in, "="))
        return kj_scan_expected(&p->in, "'='");
    KJ_TRY(parse_angle(p, KJ_SUM_LEVEL, &made.angle));
    return KJ_PUSH(p->definitions, made) ? KJ_OK : kj_out_of_memory(p->in.error);
}

/* Classical ops */

/* A space in the name stands for any amount. */
static bool scan_name(kj_scanner *in, const kj_op *op)
{
    kj_scanner ahead = *in;
    for (const char *byte = kj_syntax_of(op)->name; *byte; byte++) {
        if (*byte == ' ')
            kj_scan_spaces(&ahead);
        else if (!kj_scan_text(&ahead, (char[]){*byte, '\0'}))
            return false;
    }
    unsigned char next = kj_scan_peek(&ahead, 0);
    if ((next >= 'a' && next <= 'z') || next == '_' || kj_scan_sees_digit(&ahead, 0))
        return false;
    *in = ahead;
    return true;
}

static kj_status scan_argument(kj_scanner *in, char letter, uint32_t *argument)
{
    uint64_t value;
    kj_scan_spaces(in);
    if (letter == '{')
        return kj_scan_text(in, "{") ? KJ_OK : kj_scan_expected(in, "'{'");
    size_t start = in->at;
    bool is_number = letter == 'n' || letter == 'w';
    if ((!is_number && !kj_scan_text(in, (char[]){letter, '\0'})) || !kj_scan_integer(in, &value)) {
        in->at = start;
        const char *named = letter == 'c' ? "a bit such as c0" : "a variable such as v0";
        return kj_scan_expected(in, is_number ? "a whole number" : named);
    }
    /* The scanner gives the largest number for any that is larger still. */
    kj_scanner digits = {in->source, start, NULL};
    if (letter == 'w'
            ? value == UINT64_MAX && !(kj_scan_text(&digits, "18446744073709551615") && digits.at == in->at)
            : value > UINT32_MAX)
        return kj_scan_fail(in, start, "this number is too large");
    argument[0] = (uint32_t)value;
    if (letter == 'w')
        argument[1] = (uint32_t)(value >> 32);
    return KJ_OK;
}

static bool find_form(kj_scanner *in, bool sets, kj_op *op)
{
    for (*op = (kj_op){.kind = KJ_OP_CONTROL}; !sets && op->variant < KJ_CONTROLS; op->variant++)
        if (scan_name(in, op))
            return true;
    for (*op = (kj_op){.kind = KJ_OP_COMPUTE}; op->variant < (uint16_t)KJ_COMPUTATIONS; op->variant++)
        if ((*kj_syntax_of(op)->shape == '=') == sets && scan_name(in, op))
            return true;
    return false;
}

/* classical = (variable '=')? a name from the syntax tables, then the arguments of its shape */
static kj_status parse_classical(ir_parser *p, word name)
{
    kj_scanner *in = &p->in;
    uint32_t arguments[3] = {0}, *argument = arguments;
    in->at = name.offset;
    bool sets = kj_scan_peek(in, 0) == 'v' && kj_scan_sees_digit(in, 1);
    if (sets) {
        KJ_TRY(scan_argument(in, 'v', argument++));
        if (!kj_scan_accept(in, "="))
            return kj_scan_expected(in, "'='");
        kj_scan_spaces(in);
    }
    kj_op op;
    if (!find_form(in, sets, &op)) {
        if (!sets && name.length)
            return kj_scan_fail(in, name.offset, "there is no operation '%.*s'", QUOTE(name));
        return kj_scan_expected(in,
                                sets ? "a function such as add or load" : "an operation or a declaration");
    }
    for (const char *letter = kj_syntax_of(&op)->shape + sets; *letter; letter++)
        KJ_TRY(scan_argument(in, *letter, argument++));
    kj_status status = kj_ir_add(p->ir, op.kind, op.variant, NULL, 0, arguments, in->error);
    if (status == KJ_OK)
        status = kj_nesting_follow(&p->structures, p->ir, &p->ir->ops.items[p->ir->ops.count - 1], in->error);
    return kj_scan_place(in, name.offset, status);
}

/* Ops on qubits */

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
            return kj_scan_fail(&p->in, start, "there is no such qubit: the circuit has %u", p->ir->qubits);
        kj_role role = (kj_role)(found - kj_role_letters);
        if (role == KJ_ROLE_TARGET && kj_scan_text(&p->in, kj_role_suffixes[KJ_ROLE_IF_ZERO]))
            role = KJ_ROLE_IF_ZERO;
        else if (role == KJ_ROLE_TARGET && kj_scan_text(&p->in, kj_role_suffixes[KJ_ROLE_IF_ONE]))
            role = KJ_ROLE_IF_ONE;
        if (!KJ_PUSH(p->operands, kj_make_operand((uint32_t)qubit, role)))
            return kj_out_of_memory(p->in.error);
    }
}

static kj_status parse_part(ir_parser *p, bool negative)
{
    double value;
    if (!kj_scan_number(&p->in, &value))
        return kj_scan_expected(&p->in, "an entry of the matrix, such as 0.5-0.5i, or ']'");
    return KJ_PUSH(p->entries, negative ? -value : value) ? KJ_OK : kj_out_of_memory(p->in.error);
}

/* matrix = '[' ('-'? number (('+' | '-') number 'i')? ','?)* ']', over any number of lines */
static kj_status parse_matrix(ir_parser *p)
{
    if (!kj_scan_accept(&p->in, "["))
        return kj_scan_expected(&p->in, "'[' and the entries of the matrix");
    p->entries.count = 0;
    for (kj_scan_lines(&p->in); !kj_scan_accept(&p->in, "]"); kj_scan_lines(&p->in)) {
        KJ_TRY(parse_part(p, kj_scan_text(&p->in, "-")));
        bool negative = kj_scan_text(&p->in, "-");
        if (negative || kj_scan_text(&p->in, "+")) {
            KJ_TRY(parse_part(p, negative));
            if (!kj_scan_text(&p->in, "i"))
                return kj_scan_expected(&p->in, "'i' after the imaginary part");
        } else if (!KJ_PUSH(p->entries, 0)) {
            return kj_out_of_memory(p->in.error);
        }
        kj_scan_accept(&p->in, ",");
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

/* op = word arguments? flag? operand* ('->' (bit | variable) | matrix | '{')? */
static kj_status parse_op(ir_parser *p, word name)
{
    kj_op op;
    if (!find_op(name, &op))
        return parse_classical(p, name);
    const kj_op_traits *syntax = &kj_op_kinds[op.kind];
    uint32_t arguments[KJ_MAX_GATE_ANGLES] = {0};
    KJ_TRY(parse_arguments(p, kj_op_name(&op), name.offset, kj_angle_count(&op), arguments));
    if (syntax->flag)
        op.variant = accept_word(p, syntax->flag);
    KJ_TRY(parse_operands(p));
    uint32_t count = (uint32_t)KJ_MIN(p->operands.count, UINT32_MAX);
    kj_scanner ahead = p->in;
    switch (syntax->tail) {
    case KJ_TAIL_NONE:
        if (!kj_scan_lines(&ahead) && !kj_scan_done(&ahead))
            return kj_scan_expected(&p->in, "an operand such as q0, X0 or q0=1");
        break;
    case KJ_TAIL_BIT:
    case KJ_TAIL_VARIABLE:
        if (!kj_scan_accept(&p->in, "->"))
            return kj_scan_expected(&p->in, syntax->tail == KJ_TAIL_BIT ? "'->' and a bit" : "'->'");
        KJ_TRY(parse_bit_or_variable(p, syntax->tail == KJ_TAIL_BIT, arguments));
        break;
    case KJ_TAIL_MATRIX:
        KJ_TRY(parse_matrix(p));
        return kj_scan_place(&p->in, name.offset,
                             kj_ir_add_matrix(p->ir, p->entries.items, p->entries.count, p->operands.items,
                                              count, p->in.error));
    case KJ_TAIL_BODY:
        if (!kj_scan_accept(&p->in, "{"))
            return kj_scan_expected(&p->in, "'{'");
        if (!KJ_PUSH(p->bodies, (open_body){p->ir->ops.count, name.offset}))
            return kj_out_of_memory(p->in.error);
        break;
    }
    return kj_scan_place(
        &p->in, name.offset,
        kj_ir_add(p->ir, op.kind, op.variant, p->operands.items, count, arguments, p->in.error));
}

/* Declarations */

static kj_status parse_size(ir_parser *p, word name, uint32_t limit, uint32_t *size)
{
    if (*size)
        return kj_scan_fail(&p->in, name.offset, "'%.*s' is already given", QUOTE(name));
    size_t start = next_offset(p);
    uint64_t value;
    if (!kj_scan_integer(&p->in, &value))
        return kj_scan_expected(&p->in, "a whole number");
    if (value > limit)
        return kj_fail_at(p->in.error, KJ_TOO_LARGE, p->in.source, start,
                          "a circuit may have at most %u %.*s", limit, QUOTE(name));
    *size = (uint32_t)value;
    return KJ_OK;
}

static kj_status parse_bits(ir_parser *p, word name)
{
    KJ_TRY(parse_size(p, name, KJ_MAX_BITS, &p->ir->bits));
    kj_scanner comment = p->in;
    uint64_t zero_bits;
    if (kj_scan_text(&comment, KJ_IR_ZERO_BITS) && kj_scan_integer(&comment, &zero_bits))
        p->ir->zero_bits = (uint32_t)KJ_MIN(zero_bits, p->ir->bits);
    return KJ_OK;
}

/* parameter = 'parameter' name indices */
static kj_status parse_parameter(ir_parser *p)
{
    word name;
    uint64_t shape[KJ_MAX_RANK];
    uint32_t rank;
    KJ_TRY(parse_name(p, "a parameter's name", &name));
    KJ_TRY(parse_indices(p, shape, &rank));
    return kj_scan_place(&p->in, name.offset,
                         kj_ir_add_parameter(p->ir, name.text, name.length, shape, rank, p->in.error));
}

/* state = 'state' name */
static kj_status parse_state(ir_parser *p)
{
    word name;
    KJ_TRY(parse_name(p, "a state's name", &name));
    if (!p->ir->qubits)
        return kj_scan_fail(&p->in, name.offset, "the qubits must be declared before the state");
    return kj_scan_place(&p->in, name.offset,
                         kj_ir_add_state_input(p->ir, name.text, name.length, p->in.error));
}

/* extern = 'extern' name '"' signature '"' */
static kj_status parse_extern(ir_parser *p)
{
    word name;
    char signature[KJ_MAX_EXTERN_ARGUMENTS + 2] = "";
    KJ_TRY(parse_name(p, "an extern's name", &name));
    if (!kj_scan_accept(&p->in, "\""))
        return kj_scan_expected(&p->in, "a signature in quotation marks");
    for (size_t i = 0; !kj_scan_text(&p->in, "\""); p->in.at++) {
        if (i + 1 == sizeof signature || kj_scan_peek(&p->in, 0) < ' ')
            return kj_scan_expected(&p->in, "a closing quotation mark");
        signature[i++] = (char)kj_scan_peek(&p->in, 0);
    }
    KJ_TRY(kj_scan_place(&p->in, name.offset,
                         kj_ir_add_extern(p->ir, name.text, name.length, signature, p->in.error)));
    kj_error_place(&p->ir->externs.items[p->ir->externs.count - 1].unbound, p->in.source, name.offset);
    return KJ_OK;
}

/* line = ('qubits' | 'bits' | 'variables') integer | parameter | state | extern | definition | op | '}' */
static kj_status parse_line(ir_parser *p)
{
    if (kj_scan_accept(&p->in, "%"))
        return parse_definition(p);
    if (p->bodies.count && kj_scan_accept(&p->in, "}")) {
        open_body body = p->bodies.items[--p->bodies.count];
        *kj_arguments(p->ir, &p->ir->ops.items[body.op]) = (uint32_t)(p->ir->ops.count - body.op - 1);
        return kj_scan_place(&p->in, body.offset, kj_verify_block(p->ir, body.op, p->in.error));
    }
    word name = read_word(p);
    if (word_is(name, "qubits"))
        return parse_size(p, name, KJ_MAX_QUBITS, &p->ir->qubits);
    if (word_is(name, "bits"))
        return parse_bits(p, name);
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
    if (!kj_scan_accept(&p->in, KJ_IR_MAGIC))
        return kj_scan_expected(&p->in, "'" KJ_IR_MAGIC "' and a version");
    size_t start = next_offset(p);
    uint64_t version;
    if (!kj_scan_integer(&p->in, &version))
        return kj_scan_expected(&p->in, "the version of the format");
    if (version == 0)
        return kj_scan_fail(&p->in, start, "versions of the format start at 1");
    if (version > KJ_IR_VERSION)
        return kj_scan_fail(&p->in, start,
                            "this IR has version %" PRIu64
                            ", but this ketjit reads up to version %d; upgrade ketjit to open it",
                            version, KJ_IR_VERSION);
    for (;;) {
        bool ended = kj_scan_lines(&p->in);
        if (kj_scan_done(&p->in))
            break;
        KJ_TRY(ended ? parse_line(p) : kj_scan_expected(&p->in, "the end of the line"));
    }
    if (p->bodies.count)
        return kj_scan_fail(&p->in, p->bodies.items[p->bodies.count - 1].offset, "this '{' is never closed");
    if (p->structures.open.count)
        return kj_scan_expected(&p->in, "'}'");
    return KJ_OK;
}

bool kj_ir_text_detect(const kj_source *source)
{
    kj_scanner in = {source, 0, NULL};
    kj_scan_lines(&in);
    return kj_scan_text(&in, KJ_IR_MAGIC);
}

kj_status kj_ir_parse(const kj_source *source, kj_ir *ir, kj_error **error)
{
    KJ_TRY(kj_scan_refuse_strays(source, error));
    ir_parser p = {.in = {source, 0, error}, .ir = ir};
    kj_status status = parse_file(&p);
    kj_free(p.definitions.items);
    kj_free(p.bodies.items);
    kj_free(p.structures.open.items);
    kj_free(p.operands.items);
    kj_free(p.entries.items);
    kj_free(p.unquoted.items);
    return status;
}
