/* The names and angles of saved IR. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "ir/angles.h"
#include "ir/parser.h"
#include "ir/text.h"

enum { MAX_NESTING = 200 };

static int hex_digit(unsigned char byte)
{
    static const char digits[] = "0123456789ABCDEF";
    const char *found = strchr(digits, byte >= 'a' ? byte - ('a' - 'A') : byte);
    return found && byte ? (int)(found - digits) : -1;
}

/* name = word | '"' (byte | '\x' hex hex)* '"' */
kj_status kj_ir_parse_name(ir_parser *p, const char *what, word *name)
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
kj_status kj_ir_parse_indices(ir_parser *p, uint64_t indices[KJ_MAX_RANK], uint32_t *count)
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

static kj_status add_node(ir_parser *p, uint32_t kind, uint32_t left, uint32_t right, kj_angle *angle)
{
    *angle = (kj_angle)p->ir->nodes.count;
    if (*angle == KJ_NO_ANGLE || !KJ_PUSH(p->ir->nodes, (kj_node){kind, left, right}))
        return kj_out_of_memory(p->error);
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
static kj_status parse_reference(ir_parser *p, kj_angle *angle)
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
__attribute__((noinline)) static kj_status parse_element(ir_parser *p, word name, kj_angle *angle)
{
    const kj_parameter *parameter = kj_ir_find_parameter(p->ir, name.text, name.length);
    if (!parameter)
        return FAIL(p, name.offset, "the parameter '%.*s' is not declared", QUOTE(name));
    uint64_t indices[KJ_MAX_RANK], element = 0;
    uint32_t count;
    KJ_TRY(kj_ir_parse_indices(p, indices, &count));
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
kj_status kj_ir_parse_arguments(ir_parser *p, word name, uint32_t count, kj_angle *angles)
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
kj_status kj_ir_parse_variable(ir_parser *p, uint32_t *variable)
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
static kj_status parse_atom(ir_parser *p, kj_angle *angle)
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
        KJ_TRY(kj_ir_parse_variable(p, angle));
        return accept(p, ")") ? add_node(p, KJ_NODE_VARIABLE, *angle, 0, angle) : EXPECTED(p, "')'");
    }
    word name;
    KJ_TRY(kj_ir_parse_name(p, "an angle", &name));
    if (kj_scan_peek(&p->in, 0) != '(')
        return parse_element(p, name, angle);
    kj_node_kind function = kj_function_find(name.text, name.length);
    if (function == KJ_NODE_KINDS)
        return FAIL(p, name.offset, "there is no function '%.*s'", QUOTE(name));
    name.text = kj_function_name(function); /* its arguments may overwrite a quoted name */
    kj_angle operands[2] = {0};
    KJ_TRY(kj_ir_parse_arguments(p, name, kj_node_arity(function), operands));
    return add_node(p, function, operands[0], operands[1], angle);
}

/* Takes an operator that binds at least as tightly as `level`, or returns KJ_NODE_KINDS. */
static uint32_t accept_operator(ir_parser *p, int level)
{
    for (uint32_t kind = 0; kind < KJ_NODE_KINDS; kind++)
        if (kj_node_operator(kind) && kj_node_level(kind) >= level &&
            accept(p, (char[]){kj_node_operator(kind), '\0'}))
            return kind;
    return KJ_NODE_KINDS;
}

/* angle = atom (('+' | '-' | '*' | '/') atom)* */
static kj_status parse_angle(ir_parser *p, int level, kj_angle *angle)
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
kj_status kj_ir_parse_definition(ir_parser *p)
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
