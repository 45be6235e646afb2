#include "ir/infix.h"

#include <inttypes.h>
#include <string.h>

/* A and B stand for the operands as signed integers, and X and Y as doubles. */
static const char *const forms[KJ_COMPUTATIONS] = {
    [KJ_COMPUTE_COPY] = "A",
    [KJ_COMPUTE_POPCOUNT] = "popcount(uint[64](A))",
    [KJ_COMPUTE_SIGNED_TO_REAL] = "float(A)",
    [KJ_COMPUTE_UNSIGNED_TO_REAL] = "float(uint[64](A))",
    [KJ_COMPUTE_TRUNCATE] = "int(X)",
    [KJ_COMPUTE_WHOLE] = "int(X)",
    [KJ_COMPUTE_TURNS] = "int(bit[64](angle[64](X)))",
    [KJ_COMPUTE_FLOOR] = "floor(X)",
    [KJ_COMPUTE_ADD] = "A + B",
    [KJ_COMPUTE_SUBTRACT] = "A - B",
    [KJ_COMPUTE_MULTIPLY] = "A * B",
    [KJ_COMPUTE_DIVIDE] = "A / B",
    [KJ_COMPUTE_DIVIDE_UNSIGNED] = "int(uint[64](A) / uint[64](B))",
    [KJ_COMPUTE_REMAINDER] = "A % B",
    [KJ_COMPUTE_REMAINDER_UNSIGNED] = "int(uint[64](A) % uint[64](B))",
    [KJ_COMPUTE_POWER] = "A ** B",
    [KJ_COMPUTE_AND] = "A & B",
    [KJ_COMPUTE_OR] = "A | B",
    [KJ_COMPUTE_XOR] = "A ^ B",
    [KJ_COMPUTE_SHIFT_LEFT] = "A << B",
    [KJ_COMPUTE_SHIFT_RIGHT] = "A >> B",
    [KJ_COMPUTE_SHIFT_RIGHT_UNSIGNED] = "int(uint[64](A) >> B)",
    [KJ_COMPUTE_EQUAL] = "A == B",
    [KJ_COMPUTE_LESS] = "A < B",
    [KJ_COMPUTE_LESS_UNSIGNED] = "uint[64](A) < uint[64](B)",
    [KJ_COMPUTE_INDEX] = "A + B * int(A < 0)",
    [KJ_COMPUTE_REAL_EQUAL] = "X == Y",
    [KJ_COMPUTE_REAL_LESS] = "X < Y",
    [KJ_COMPUTE_REAL_REMAINDER] = "X % Y",
};

const char *kj_infix_function(kj_node_kind function)
{
    static const char *const real_forms[KJ_NODE_KINDS] = {
        [KJ_NODE_NEGATE] = "-X",      [KJ_NODE_HALVE] = "X / 2",    [KJ_NODE_SIN] = "sin(X)",
        [KJ_NODE_COS] = "cos(X)",     [KJ_NODE_TAN] = "tan(X)",     [KJ_NODE_ASIN] = "arcsin(X)",
        [KJ_NODE_ACOS] = "arccos(X)", [KJ_NODE_ATAN] = "arctan(X)", [KJ_NODE_EXP] = "exp(X)",
        [KJ_NODE_LOG] = "log(X)",     [KJ_NODE_SQRT] = "sqrt(X)",   [KJ_NODE_ADD] = "X + Y",
        [KJ_NODE_SUBTRACT] = "X - Y", [KJ_NODE_MULTIPLY] = "X * Y", [KJ_NODE_DIVIDE] = "X / Y",
        [KJ_NODE_POWER] = "X ** Y"};
    return real_forms[function];
}

static const char *form_of(kj_computation computation)
{
    return kj_is_real_function(computation) ? kj_infix_function(kj_real_function(computation))
                                            : forms[computation];
}

bool kj_gives_real(kj_computation computation)
{
    return kj_is_real_function(computation) || computation == KJ_COMPUTE_REAL_REMAINDER ||
           computation == KJ_COMPUTE_INPUT || computation == KJ_COMPUTE_FLOOR ||
           computation == KJ_COMPUTE_SIGNED_TO_REAL || computation == KJ_COMPUTE_UNSIGNED_TO_REAL;
}

bool kj_is_integer_expression(const kj_op *op)
{
    if (op->kind != KJ_OP_COMPUTE || kj_gives_real(op->variant))
        return false;
    return op->variant == KJ_COMPUTE_CONSTANT || op->variant == KJ_COMPUTE_LOAD ||
           (kj_computation_arity(op->variant) && !strchr(form_of(op->variant), 'X'));
}

void kj_infix_bits(const kj_infix *infix, uint32_t first, uint32_t count)
{
    kj_text_format(infix->text, "c%s", infix->suffix);
    if (count == 1)
        kj_text_format(infix->text, "[%u]", first);
    else if (count < infix->ir->bits)
        kj_text_format(infix->text, "[%u:%u]", first, first + count - 1);
}

typedef enum context { WHOLE, COMPARED, OPERAND } context;

static void put_value(const kj_infix *infix, const kj_op *op, uint32_t inlined, context where);

static void put_variable(const kj_infix *infix, const kj_op *op, uint32_t inlined, uint32_t variable,
                         context where)
{
    while (inlined--) {
        if (*kj_arguments(infix->ir, --op) == variable) {
            put_value(infix, op, inlined, where);
            return;
        }
    }
    kj_text_format(infix->text, "v%u%s", variable, infix->suffix);
}

static void put_value(const kj_infix *infix, const kj_op *op, uint32_t inlined, context where)
{
    kj_text *text = infix->text;
    const uint32_t *arguments = kj_arguments(infix->ir, op);
    if (op->variant == KJ_COMPUTE_CONSTANT) {
        int64_t value = (int64_t)((uint64_t)arguments[2] << 32 | arguments[1]);
        kj_text_format(text, "%s%" PRId64 "%s", value < 0 ? "(" : "", value, value < 0 ? ")" : "");
        return;
    }
    /* In arithmetic, bits would keep their width. */
    bool is_load = op->variant == KJ_COMPUTE_LOAD, encloses = is_load ? where == OPERAND : where != WHOLE;
    kj_text_format(text, "%s", !encloses ? "" : is_load ? "int(" : "(");
    if (is_load)
        kj_infix_bits(infix, arguments[1], arguments[2]);
    for (const char *letter = is_load ? "" : form_of(op->variant); *letter; letter++) {
        if (*letter == 'A' || *letter == 'B')
            put_variable(infix, op, inlined, arguments[1 + *letter - 'A'],
                         op->variant == KJ_COMPUTE_EQUAL ? COMPARED : OPERAND);
        else if (*letter == 'X' || *letter == 'Y')
            kj_text_format(text, "r%u%s", arguments[1 + *letter - 'X'], infix->suffix);
        else
            kj_text_append(text, letter, 1);
    }
    kj_text_append(text, ")", encloses);
}

void kj_infix_value(const kj_infix *infix, const kj_op *op, uint32_t inlined)
{
    put_value(infix, op, inlined, WHOLE);
}

void kj_infix_condition(const kj_infix *infix, const kj_op *op, uint32_t inlined)
{
    put_variable(infix, op, inlined, *kj_arguments(infix->ir, op), WHOLE);
}
