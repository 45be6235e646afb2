/* The lines of saved IR that hold classical ops. */
#include "ir/classical_text.h"

#include <inttypes.h>
#include <string.h>

/* `shape` has a letter for each of the op's arguments, in the order of the text: = for a variable that is
 * set, v for one that is read, c for a classical bit, n for a number and w for a number of two arguments. */
typedef struct form {
    const char *name, *shape;
} form;

static const form computations[KJ_COMPUTE_REAL] = {
    [KJ_COMPUTE_CONSTANT] = {"constant", "=w"},
    [KJ_COMPUTE_INPUT] = {"input", "=n"},
    [KJ_COMPUTE_LOAD] = {"load", "=cn"},
    [KJ_COMPUTE_STORE] = {"store", "vcn"},
    [KJ_COMPUTE_ARGUMENT] = {"argument", "v"},
    [KJ_COMPUTE_CALL] = {"call", "=n"},
    [KJ_COMPUTE_COPY] = {"copy", "=v"},
    [KJ_COMPUTE_POPCOUNT] = {"popcount", "=v"},
    [KJ_COMPUTE_SIGNED_TO_REAL] = {"signed_to_real", "=v"},
    [KJ_COMPUTE_UNSIGNED_TO_REAL] = {"unsigned_to_real", "=v"},
    [KJ_COMPUTE_TRUNCATE] = {"truncate", "=v"},
    [KJ_COMPUTE_WHOLE] = {"whole", "=v"},
    [KJ_COMPUTE_TURNS] = {"turns", "=v"},
    [KJ_COMPUTE_FLOOR] = {"real_floor", "=v"},
    [KJ_COMPUTE_ADD] = {"add", "=vv"},
    [KJ_COMPUTE_SUBTRACT] = {"subtract", "=vv"},
    [KJ_COMPUTE_MULTIPLY] = {"multiply", "=vv"},
    [KJ_COMPUTE_DIVIDE] = {"divide", "=vv"},
    [KJ_COMPUTE_DIVIDE_UNSIGNED] = {"divide_unsigned", "=vv"},
    [KJ_COMPUTE_REMAINDER] = {"remainder", "=vv"},
    [KJ_COMPUTE_REMAINDER_UNSIGNED] = {"remainder_unsigned", "=vv"},
    [KJ_COMPUTE_POWER] = {"power", "=vv"},
    [KJ_COMPUTE_AND] = {"and", "=vv"},
    [KJ_COMPUTE_OR] = {"or", "=vv"},
    [KJ_COMPUTE_XOR] = {"xor", "=vv"},
    [KJ_COMPUTE_SHIFT_LEFT] = {"shift_left", "=vv"},
    [KJ_COMPUTE_SHIFT_RIGHT] = {"shift_right", "=vv"},
    [KJ_COMPUTE_SHIFT_RIGHT_UNSIGNED] = {"shift_right_unsigned", "=vv"},
    [KJ_COMPUTE_EQUAL] = {"equal", "=vv"},
    [KJ_COMPUTE_LESS] = {"less", "=vv"},
    [KJ_COMPUTE_LESS_UNSIGNED] = {"less_unsigned", "=vv"},
    [KJ_COMPUTE_INDEX] = {"index", "=vv"},
    [KJ_COMPUTE_REAL_EQUAL] = {"real_equal", "=vv"},
    [KJ_COMPUTE_REAL_LESS] = {"real_less", "=vv"},
    [KJ_COMPUTE_REAL_REMAINDER] = {"real_remainder", "=vv"},
};

/* Here { stands for itself. */
static const form controls[KJ_CONTROLS] = {
    [KJ_CONTROL_IF] = {"if", "v{"},      [KJ_CONTROL_LOOP] = {"loop", "{"},
    [KJ_CONTROL_SCOPE] = {"scope", "{"}, [KJ_CONTROL_ELSE] = {"} else", "{"},
    [KJ_CONTROL_END] = {"}", ""},        [KJ_CONTROL_BREAK] = {"break", "n"},
    [KJ_CONTROL_STOP] = {"stop", ""},    [KJ_CONTROL_CLASH] = {"clash", ""},
};

static const char REAL_PREFIX[] = "real_";

/* The name of a function of angle expressions lacks its prefix. */
static form form_of(const kj_op *op)
{
    if (op->kind == KJ_OP_CONTROL)
        return controls[op->variant];
    if (!kj_is_real_function(op->variant))
        return computations[op->variant];
    return (form){kj_function_name(kj_real_function(op->variant)),
                  kj_computation_arity(op->variant) == 2 ? "=vv" : "=v"};
}

static const char *prefix_of(const kj_op *op)
{
    return op->kind == KJ_OP_COMPUTE && kj_is_real_function(op->variant) ? REAL_PREFIX : "";
}

void kj_classical_print(const kj_ir *ir, const kj_op *op, kj_text *text)
{
    const uint32_t *argument = kj_arguments(ir, op);
    form written = form_of(op);
    const char *letter = written.shape;
    if (*letter == '=') {
        kj_text_format(text, "v%u = ", *argument++);
        letter++;
    }
    kj_text_format(text, "%s%s", prefix_of(op), written.name);
    for (; *letter; letter++) {
        if (*letter == '{')
            kj_text_format(text, " {");
        else if (*letter == 'w')
            kj_text_format(text, " %" PRIu64, (uint64_t)argument[1] << 32 | argument[0]);
        else
            kj_text_format(text, " %.*s%u", *letter != 'n', letter, *argument++);
    }
}

static bool is_word_byte(unsigned char byte)
{
    return (byte >= 'a' && byte <= 'z') || byte == '_' || (byte >= '0' && byte <= '9');
}

/* A space in the name stands for any amount. */
static bool scan_name(kj_scanner *in, const kj_op *op)
{
    kj_scanner ahead = *in;
    if (!kj_scan_text(&ahead, prefix_of(op)))
        return false;
    for (const char *byte = form_of(op).name; *byte; byte++) {
        if (*byte == ' ')
            kj_scan_spaces(&ahead);
        else if (!kj_scan_text(&ahead, (char[]){*byte, '\0'}))
            return false;
    }
    if (is_word_byte(kj_scan_peek(&ahead, 0)))
        return false;
    *in = ahead;
    return true;
}

static kj_status scan_argument(kj_scanner *in, char letter, uint32_t *argument, kj_error **error)
{
    uint64_t value;
    kj_scan_spaces(in);
    if (letter == '{')
        return kj_scan_text(in, "{") ? KJ_OK : kj_scan_expected(in, "'{'", error);
    size_t start = in->at;
    bool is_number = letter == 'n' || letter == 'w';
    if ((!is_number && !kj_scan_text(in, (char[]){letter, '\0'})) || !kj_scan_integer(in, &value)) {
        in->at = start;
        return kj_scan_expected(in,
                                is_number       ? "a whole number"
                                : letter == 'c' ? "a bit such as c0"
                                                : "a variable such as v0",
                                error);
    }
    /* The scanner gives the largest number for any that is larger still. */
    kj_scanner digits = {in->source, start};
    if (letter == 'w'
            ? value == UINT64_MAX && !(kj_scan_text(&digits, "18446744073709551615") && digits.at == in->at)
            : value > UINT32_MAX)
        return kj_fail_at(error, KJ_INVALID, in->source, start, "this number is too large");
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
        if ((*form_of(op).shape == '=') == sets && scan_name(in, op))
            return true;
    return false;
}

kj_status kj_classical_parse(kj_scanner *in, kj_ir *ir, kj_nesting *nesting, bool *found, kj_error **error)
{
    uint32_t arguments[3] = {0}, *argument = arguments;
    size_t start = in->at;
    bool sets = kj_scan_peek(in, 0) == 'v' && kj_scan_sees_digit(in, 1);
    if (sets) {
        KJ_TRY(scan_argument(in, 'v', argument++, error));
        kj_scan_spaces(in);
        if (!kj_scan_text(in, "="))
            return kj_scan_expected(in, "'='", error);
        kj_scan_spaces(in);
    }
    kj_op op;
    *found = find_form(in, sets, &op);
    if (!*found)
        return sets ? kj_scan_expected(in, "a function such as add or load", error) : KJ_OK;
    for (const char *letter = form_of(&op).shape + sets; *letter; letter++)
        KJ_TRY(scan_argument(in, *letter, argument++, error));
    kj_status status = kj_ir_add(ir, op.kind, op.variant, NULL, 0, arguments, error);
    if (status == KJ_OK)
        status = kj_nesting_follow(nesting, ir, &ir->ops.items[ir->ops.count - 1], error);
    if (status != KJ_OK)
        kj_error_place(error, in->source, start);
    return status;
}
