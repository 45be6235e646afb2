/* Reads the angles of saved IR. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "ir/angles.h"
#include "ir/parser.h"
#include "ir/verify.h"

enum { MAX_NESTING = 200 };

static kj_status add_node(kj_ir_parser *p, uint32_t kind, uint32_t left, uint32_t right, kj_angle *angle)
{
    *angle = (kj_angle)p->ir->nodes.count;
    if (*angle == KJ_NO_ANGLE || !KJ_PUSH(p->ir->nodes, (kj_node){kind, left, right}))
        return kj_out_of_memory(p->in.error);
    return KJ_OK;
}

static kj_status parse_angle(kj_ir_parser *p, int level, kj_angle *angle);

/* constant = '-'? (number | number? 'pi'). Leaves KJ_NO_ANGLE if there is none. */
static kj_status parse_constant(kj_ir_parser *p, kj_angle *angle)
{
    size_t start = kj_next_offset(p);
    double sign = kj_scan_text(&p->in, "-") ? -1 : 1, value = 1;
    size_t digits = p->in.at;
    bool numeric = kj_scan_number(&p->in, &value), bare_zero = value == 0 && p->in.at == digits + 1;
    if (kj_scan_peek(&p->in, 0) == 'p' && kj_accept_word(p, "pi")) {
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
    uint64_t left = ((const kj_definition *)a)->name, right = ((const kj_definition *)b)->name;
    return (left > right) - (left < right);
}

/* reference = '%' integer */
static kj_status parse_reference(kj_ir_parser *p, kj_angle *angle)
{
    size_t start = p->in.at - 1;
    kj_definition key = {0};
    if (!kj_scan_integer(&p->in, &key.name))
        return kj_scan_expected(&p->in, "a number after '%'");
    const kj_definition *found = NULL;
    if (p->definitions.count)
        found = bsearch(&key, p->definitions.items, p->definitions.count, sizeof key, compare_definitions);
    if (!found)
        return kj_scan_fail(&p->in, start, "%%%" PRIu64 " is not defined above", key.name);
    *angle = found->angle;
    return KJ_OK;
}

/* element = name indices. Not inlined, so that its arrays stay out of the recursion's frames. */
__attribute__((noinline)) static kj_status parse_element(kj_ir_parser *p, kj_spelling name, kj_angle *angle)
{
    const kj_parameter *parameter = kj_ir_find_parameter(p->ir, name.text, name.length);
    if (!parameter)
        return kj_scan_fail(&p->in, name.offset, "the parameter '%.*s' is not declared", KJ_QUOTE(name));
    uint64_t indices[KJ_MAX_RANK], element = 0;
    uint32_t count;
    KJ_TRY(kj_parse_indices(p, indices, &count));
    if (count != parameter->rank)
        return kj_scan_fail(&p->in, name.offset, "'%.*s' takes %u %s, not %u", KJ_QUOTE(name),
                            parameter->rank, parameter->rank == 1 ? "index" : "indices", count);
    for (uint32_t axis = 0; axis < count; axis++) {
        if (indices[axis] >= parameter->shape[axis])
            return kj_scan_fail(&p->in, name.offset,
                                "index %" PRIu64 " is past the end of '%.*s', whose axis has length %" PRIu64,
                                indices[axis], KJ_QUOTE(name), parameter->shape[axis]);
        element = element * parameter->shape[axis] + indices[axis];
    }
    return add_node(p, KJ_NODE_PARAMETER, parameter->first_element + (uint32_t)element, 0, angle);
}

/* arguments = '(' angle (',' angle)* ')' */
kj_status kj_parse_arguments(kj_ir_parser *p, const char *name, size_t offset, uint32_t count,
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

/* rates = '(' angle (',' angle)* ')', any number of them. They go to `images` */
kj_status kj_parse_rates(kj_ir_parser *p)
{
    if (!kj_scan_accept(&p->in, "("))
        return kj_scan_expected(&p->in, "'(' and the rates");
    p->images.count = 0;
    do {
        kj_angle rate;
        KJ_TRY(parse_angle(p, KJ_SUM_LEVEL, &rate));
        if (!KJ_PUSH(p->images, rate))
            return kj_out_of_memory(p->in.error);
    } while (kj_scan_accept(&p->in, ","));
    return kj_scan_accept(&p->in, ")") ? KJ_OK : kj_scan_expected(&p->in, "',' or ')'");
}

/* atom = 'value(' variable ')' | constant | reference | '-' atom | '(' angle ')' | word arguments | element
 */
static kj_status parse_atom(kj_ir_parser *p, kj_angle *angle)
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
        KJ_TRY(kj_parse_bit_or_variable(p, false, angle));
        return kj_scan_accept(&p->in, ")") ? add_node(p, KJ_NODE_VARIABLE, *angle, 0, angle)
                                           : kj_scan_expected(&p->in, "')'");
    }
    kj_spelling name;
    KJ_TRY(kj_parse_name(p, "an angle", &name));
    if (kj_scan_peek(&p->in, 0) != '(')
        return parse_element(p, name, angle);
    kj_node_kind function = kj_function_find(name.text, name.length);
    if (function == KJ_NODE_KINDS)
        return kj_scan_fail(&p->in, name.offset, "there is no function '%.*s'", KJ_QUOTE(name));
    kj_angle operands[2] = {0};
    KJ_TRY(kj_parse_arguments(p, kj_function_name(function), name.offset, kj_node_arity(function), operands));
    return add_node(p, function, operands[0], operands[1], angle);
}

/* Takes an operator that binds at least as tightly as `level`, or returns KJ_NODE_KINDS. */
static uint32_t accept_operator(kj_ir_parser *p, int level)
{
    for (uint32_t kind = 0; kind < KJ_NODE_KINDS; kind++)
        if (kj_node_operator(kind) && kj_node_level(kind) >= level &&
            kj_scan_accept(&p->in, (char[]){kj_node_operator(kind), '\0'}))
            return kind;
    return KJ_NODE_KINDS;
}

/* angle = atom (('+' | '-' | '*' | '/') atom)* */
static kj_status parse_angle(kj_ir_parser *p, int level, kj_angle *angle)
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
kj_status kj_parse_definition(kj_ir_parser *p)
{
    size_t start = p->in.at - 1;
    kj_definition made = {0};
    if (!kj_scan_integer(&p->in, &made.name))
        return kj_scan_expected(&p->in, "a number after '%'");
    if (p->definitions.count && made.name <= p->definitions.items[p->definitions.count - 1].name)
        return kj_scan_fail(&p->in, start, "each definition needs a larger number than the one before");
    if (!kj_scan_accept(&p->in, "="))
        return kj_scan_expected(&p->in, "'='");
    KJ_TRY(parse_angle(p, KJ_SUM_LEVEL, &made.angle));
    return KJ_PUSH(p->definitions, made) ? KJ_OK : kj_out_of_memory(p->in.error);
}
