#include "ir/infix.h"

#include <inttypes.h>
#include <string.h>

bool kj_is_integer_expression(const kj_op *op)
{
    if (op->kind != KJ_OP_COMPUTE || kj_syntax_of(op)->gives_real)
        return false;
    return op->variant == KJ_COMPUTE_CONSTANT || op->variant == KJ_COMPUTE_LOAD ||
           (kj_computation_arity(op->variant) && !strchr(kj_syntax_of(op)->formula, 'X'));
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
    if (encloses)
        kj_text_put(text, is_load ? "int(" : "(");
    if (is_load)
        kj_infix_bits(infix, arguments[1], arguments[2]);
    for (const char *letter = kj_syntax_of(op)->formula; *letter; letter++) {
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

void kj_infix_value(const kj_infix *infix, const kj_op *op)
{
    put_value(infix, op, 0, WHOLE);
}

void kj_infix_condition(const kj_infix *infix, const kj_op *op, uint32_t inlined)
{
    put_variable(infix, op, inlined, *kj_arguments(infix->ir, op), WHOLE);
}
