/* The operators and built-in functions, on values of any type. */
#include <complex.h>
#include <math.h>
#include <string.h>

#include "frontend/qasm/reader.h"
#include "ir/verify.h"
#include "support/bits.h"

static const qasm_type BOOL_TYPE = {KIND_BOOL, 0}, INT_TYPE = {KIND_INT, 0}, FLOAT_TYPE = {KIND_FLOAT, 0},
                       COMPLEX_TYPE = {KIND_COMPLEX, 0};

/* What each operator computes on each kind of number. */
static const struct {
    kj_computation on_signed, on_unsigned;
    kj_node_kind on_reals;
} operators[] = {
    ['+'] = {KJ_COMPUTE_ADD, KJ_COMPUTE_ADD, KJ_NODE_ADD},
    ['-'] = {KJ_COMPUTE_SUBTRACT, KJ_COMPUTE_SUBTRACT, KJ_NODE_SUBTRACT},
    ['*'] = {KJ_COMPUTE_MULTIPLY, KJ_COMPUTE_MULTIPLY, KJ_NODE_MULTIPLY},
    ['/'] = {KJ_COMPUTE_DIVIDE, KJ_COMPUTE_DIVIDE_UNSIGNED, KJ_NODE_DIVIDE},
    ['%'] = {KJ_COMPUTE_REMAINDER, KJ_COMPUTE_REMAINDER_UNSIGNED, KJ_NODE_KINDS},
    [TOKEN_POWER] = {KJ_COMPUTE_POWER, KJ_COMPUTE_POWER, KJ_NODE_POWER},
};

static bool is_integral(const qasm_value *value)
{
    return value->type.kind >= KIND_BOOL && value->type.kind <= KIND_UINT;
}

static bool has_bits(const qasm_value *value)
{
    return is_integral(value) || value->type.kind == KIND_ANGLE;
}

/* Anything narrower is promoted to a signed 64-bit integer, much as C promotes to int. */
static bool is_unsigned(const qasm_value *value)
{
    return value->type.kind != KIND_INT && value->type.width >= 64;
}

/* It holds 64 bits, but does not make the other operand unsigned, so that -n and i - n can be negative. */
static bool is_plain_uint(const qasm_value *value)
{
    return value->type.kind == KIND_UINT && value->type.width == 0;
}

static bool is_known(const qasm_value *value)
{
    return value->scalar.place == PLACE_KNOWN && !value->parts;
}

static kj_status mismatch(qasm_reader *reader, const qasm_value *left, const qasm_value *right)
{
    return qasm_fail(reader, NULL, "this operator does not apply to %s and %s",
                     qasm_kind_name(left->type.kind), qasm_kind_name(right->type.kind));
}

static kj_status cast_both(qasm_reader *reader, qasm_value *left, qasm_value *right, qasm_type type)
{
    KJ_TRY(qasm_cast(reader, left, type));
    return qasm_cast(reader, right, type);
}

/* Mends a signed comparison: a plain uint with its top bit set is above every value that is not one. */
static kj_status order_plain_uints(qasm_reader *reader, const qasm_value *left, const qasm_value *right,
                                   qasm_scalar *less)
{
    qasm_scalar above = is_plain_uint(left) ? left->scalar : qasm_known(0);
    qasm_scalar below = is_plain_uint(right) ? right->scalar : qasm_known(0);
    KJ_TRY(qasm_with(reader, KJ_COMPUTE_SHIFT_RIGHT_UNSIGNED, &above, 63));
    KJ_TRY(qasm_with(reader, KJ_COMPUTE_SHIFT_RIGHT_UNSIGNED, &below, 63));
    KJ_TRY(qasm_compute(reader, KJ_COMPUTE_ADD, below, *less, &below));
    return qasm_compute(reader, KJ_COMPUTE_LESS, above, below, less);
}

/* From the lowest word up: equal so far, or less so far. */
static kj_status compare_words(qasm_reader *reader, bool equality, const qasm_value *left,
                               const qasm_value *right, qasm_scalar *result)
{
    kj_computation less =
        is_unsigned(left) || is_unsigned(right) ? KJ_COMPUTE_LESS_UNSIGNED : KJ_COMPUTE_LESS;
    KJ_TRY(qasm_compute(reader, equality ? KJ_COMPUTE_EQUAL : less, qasm_word_at(left, 0),
                        qasm_word_at(right, 0), result));
    if (!equality && less == KJ_COMPUTE_LESS && (is_plain_uint(left) || is_plain_uint(right)))
        return order_plain_uints(reader, left, right, result);
    for (uint32_t i = 1; i < KJ_MAX(qasm_word_count(left->type), qasm_word_count(right->type)); i++) {
        qasm_scalar a = qasm_word_at(left, i), b = qasm_word_at(right, i), step;
        KJ_TRY(qasm_spend(reader, 1));
        KJ_TRY(qasm_compute(reader, KJ_COMPUTE_EQUAL, a, b, &step));
        KJ_TRY(qasm_compute(reader, KJ_COMPUTE_AND, *result, step, result));
        if (!equality) {
            KJ_TRY(qasm_compute(reader, less, a, b, &step));
            KJ_TRY(qasm_compute(reader, KJ_COMPUTE_OR, *result, step, result));
        }
    }
    return KJ_OK;
}

static kj_status compare_reals(qasm_reader *reader, bool equality, qasm_value *left, qasm_value *right,
                               qasm_scalar *result)
{
    if (equality && (left->type.kind == KIND_COMPLEX || right->type.kind == KIND_COMPLEX)) {
        qasm_scalar imaginary;
        KJ_TRY(cast_both(reader, left, right, COMPLEX_TYPE));
        KJ_TRY(qasm_compute(reader, KJ_COMPUTE_REAL_EQUAL, left->parts[0], right->parts[0], result));
        KJ_TRY(qasm_compute(reader, KJ_COMPUTE_REAL_EQUAL, left->parts[1], right->parts[1], &imaginary));
        return qasm_compute(reader, KJ_COMPUTE_AND, *result, imaginary, result);
    }
    KJ_TRY(cast_both(reader, left, right, left->type.kind == KIND_DURATION ? left->type : FLOAT_TYPE));
    if ((is_known(left) && isnan(left->scalar.word.real)) ||
        (is_known(right) && isnan(right->scalar.word.real)))
        return qasm_fail(reader, NULL,
                         "this compares what is not a number, or a time that only a device knows");
    return qasm_compute(reader, equality ? KJ_COMPUTE_REAL_EQUAL : KJ_COMPUTE_REAL_LESS, left->scalar,
                        right->scalar, result);
}

static kj_status compare(qasm_reader *reader, int operation, qasm_value *left, qasm_value *right)
{
    bool equality = operation == TOKEN_EQUAL || operation == TOKEN_UNEQUAL;
    bool swaps = operation == '>' || operation == TOKEN_AT_MOST;
    qasm_scalar result;
    if (left->type.kind == KIND_ANGLE || right->type.kind == KIND_ANGLE) {
        uint32_t width = KJ_MAX(left->type.kind == KIND_ANGLE ? left->type.width : 0,
                                right->type.kind == KIND_ANGLE ? right->type.width : 0);
        /* Fewer bits than a double has, so that its rounding does not show. */
        KJ_TRY(cast_both(reader, left, right, (qasm_type){KIND_ANGLE, KJ_MIN(width, 48)}));
    }
    KJ_TRY(has_bits(left) && has_bits(right)
               ? compare_words(reader, equality, swaps ? right : left, swaps ? left : right, &result)
               : compare_reals(reader, equality, swaps ? right : left, swaps ? left : right, &result));
    if (operation == TOKEN_UNEQUAL || operation == TOKEN_AT_MOST || operation == TOKEN_AT_LEAST)
        KJ_TRY(qasm_with(reader, KJ_COMPUTE_XOR, &result, 1));
    *left = qasm_value_of(KIND_BOOL, 0, result);
    return KJ_OK;
}

static kj_status bitwise(qasm_reader *reader, int operation, qasm_value *left, const qasm_value *right)
{
    if (!has_bits(left) || !has_bits(right))
        return mismatch(reader, left, right);
    qasm_value first = *left;
    qasm_type type = right->type.width > first.type.width ? right->type : first.type;
    bool unsized = (!first.type.width && first.type.kind != KIND_BOOL) ||
                   (!right->type.width && right->type.kind != KIND_BOOL);
    if (unsized && type.width < 64 && type.kind != KIND_ANGLE &&
        (operation != '&' || type.kind <= KIND_BOOL || type.kind == KIND_INT))
        type = INT_TYPE;
    qasm_scalar *words;
    KJ_TRY(qasm_make_bits(reader, type.width, left, &words));
    left->type = type;
    kj_computation computation = operation == '&'   ? KJ_COMPUTE_AND
                                 : operation == '|' ? KJ_COMPUTE_OR
                                                    : KJ_COMPUTE_XOR;
    for (uint32_t i = 0; i < qasm_word_count(type); i++)
        KJ_TRY(qasm_compute(reader, computation, qasm_word_at(&first, i), qasm_word_at(right, i), &words[i]));
    bool is_signed = first.type.kind == KIND_INT || right->type.kind == KIND_INT;
    return operation != '&' && is_signed && type.width <= 64 ? qasm_wrap(reader, words, type) : KJ_OK;
}

/* Moves bits up by a known distance: those that leave the top come in at the bottom if it `rotates`. */
static kj_status move_bits(qasm_reader *reader, qasm_value *value, const qasm_value *distance, int sign,
                           bool rotates)
{
    if (!is_known(distance))
        return qasm_fail(reader, NULL, "this distance must be known before the circuit runs");
    qasm_value source = *value;
    int64_t width = source.type.width, up = distance->scalar.word.integer;
    up = sign * (rotates ? up % width : up < 0 ? width : KJ_MIN(up, width));
    qasm_scalar *words, bit;
    KJ_TRY(qasm_spend(reader, source.type.width));
    KJ_TRY(qasm_make_bits(reader, source.type.width, value, &words));
    value->type = source.type;
    for (uint32_t i = 0; i < width; i++) {
        int64_t to = rotates ? (i + up + width) % width : i + up;
        if (to >= 0 && to < width) {
            KJ_TRY(qasm_bit_at(reader, &source, i, &bit));
            KJ_TRY(qasm_deposit(reader, words, (uint32_t)to, bit));
        }
    }
    return source.type.kind == KIND_INT ? qasm_wrap(reader, words, source.type) : KJ_OK;
}

static kj_status shift(qasm_reader *reader, int operation, qasm_value *left, qasm_value *right)
{
    if (!has_bits(left) || !is_integral(right))
        return mismatch(reader, left, right);
    KJ_TRY(qasm_cast(reader, right, INT_TYPE));
    if (left->parts)
        return move_bits(reader, left, right, operation == TOKEN_LEFT ? 1 : -1, false);
    if (left->type.kind == KIND_BOOL)
        left->type = INT_TYPE;
    kj_computation down =
        left->type.kind == KIND_INT ? KJ_COMPUTE_SHIFT_RIGHT : KJ_COMPUTE_SHIFT_RIGHT_UNSIGNED;
    KJ_TRY(qasm_compute(reader, operation == TOKEN_LEFT ? KJ_COMPUTE_SHIFT_LEFT : down, left->scalar,
                        right->scalar, &left->scalar));
    /* As in C, a signed integer is promoted first. */
    if (left->type.kind == KIND_INT)
        left->type = INT_TYPE;
    return operation == TOKEN_LEFT ? qasm_wrap(reader, &left->scalar, left->type) : KJ_OK;
}

static kj_status integer_arithmetic(qasm_reader *reader, int operation, qasm_value *left,
                                    const qasm_value *right)
{
    if (left->parts || right->parts)
        return qasm_fail(reader, NULL, "arithmetic takes at most 64 bits, but this has %u",
                         KJ_MAX(left->type.width, right->type.width));
    bool is_signed = !is_unsigned(left) && !is_unsigned(right);
    qasm_scalar dividend = left->scalar;
    bool divides_uint = is_plain_uint(left) && (operation == '/' || operation == '%');
    kj_computation computation =
        is_signed && !divides_uint ? operators[operation].on_signed : operators[operation].on_unsigned;
    KJ_TRY(qasm_compute(reader, computation, left->scalar, right->scalar, &left->scalar));
    if (operation == '/' && is_known(left) &&
        left->scalar.word.bits * right->scalar.word.bits != dividend.word.bits)
        left->truncated_at = reader->at;
    left->type = !is_signed ? (qasm_type){KIND_UINT, 64} : divides_uint ? left->type : INT_TYPE;
    return KJ_OK;
}

/* A known power that no integer holds, as in pi / 2**70 or 2**-1, is a float. */
static bool stays_integral(int operation, const qasm_value *left, const qasm_value *right)
{
    if (operation != TOKEN_POWER || !is_known(left) || !is_known(right))
        return true;
    return right->scalar.word.integer >= 0 &&
           fabs(pow((double)left->scalar.word.integer, (double)right->scalar.word.integer)) < 0x1p63;
}

static bool stays_angular(int operation, const qasm_value *left, const qasm_value *right)
{
    if (left->type.kind == KIND_ANGLE && right->type.kind == KIND_ANGLE)
        return operation == '+' || operation == '-' || operation == '/';
    if (left->parts || right->parts || !has_bits(left) || !has_bits(right))
        return false;
    return (operation == '*' && right->type.kind == KIND_ANGLE) ||
           ((operation == '*' || operation == '/') && left->type.kind == KIND_ANGLE);
}

static kj_status angle_arithmetic(qasm_reader *reader, int operation, qasm_value *left, qasm_value *right)
{
    qasm_type type = left->type.kind == KIND_ANGLE ? left->type : right->type;
    if (left->type.kind == right->type.kind) {
        type.width = KJ_MAX(left->type.width, right->type.width);
        KJ_TRY(cast_both(reader, left, right, type));
        type.kind = operation == '/' ? KIND_UINT : KIND_ANGLE;
    }
    bool negative =
        operation == '/' && right->type.kind == KIND_INT && is_known(right) && right->scalar.word.integer < 0;
    if (negative)
        right->scalar.word.bits = -right->scalar.word.bits;
    KJ_TRY(
        qasm_compute(reader, operators[operation].on_unsigned, left->scalar, right->scalar, &left->scalar));
    if (negative)
        KJ_TRY(qasm_compute(reader, KJ_COMPUTE_SUBTRACT, qasm_known(0), left->scalar, &left->scalar));
    left->type = type;
    return qasm_wrap(reader, &left->scalar, type);
}

static kj_status known_complex(qasm_reader *reader, qasm_value *value, double complex *number)
{
    KJ_TRY(qasm_cast(reader, value, COMPLEX_TYPE));
    if (value->parts[0].place != PLACE_KNOWN || value->parts[1].place != PLACE_KNOWN)
        return qasm_fail(reader, NULL, "this complex number must be known before the circuit runs");
    *number = value->parts[0].word.real + I * value->parts[1].word.real;
    return KJ_OK;
}

static kj_status set_complex(qasm_reader *reader, double complex number, qasm_value *value)
{
    return qasm_make_complex(reader, qasm_known_real(creal(number)), qasm_known_real(cimag(number)), value);
}

static kj_status complex_arithmetic(qasm_reader *reader, int operation, qasm_value *left, qasm_value *right)
{
    double complex a, b;
    if (operation == '%')
        return mismatch(reader, left, right);
    KJ_TRY(known_complex(reader, left, &a));
    KJ_TRY(known_complex(reader, right, &b));
    switch (operation) {
    case '+': return set_complex(reader, a + b, left);
    case '-': return set_complex(reader, a - b, left);
    case '*': return set_complex(reader, a * b, left);
    case '/': return set_complex(reader, a / b, left);
    default: return set_complex(reader, cpow(a, b), left);
    }
}

static kj_status real_arithmetic(qasm_reader *reader, int operation, qasm_value *left, qasm_value *right)
{
    int left_time = left->type.kind == KIND_DURATION, right_time = right->type.kind == KIND_DURATION;
    int time = operation == '*'   ? left_time + right_time
               : operation == '/' ? left_time - right_time
                                  : left_time;
    if (time < 0 || time > 1 || (operation != '*' && operation != '/' && left_time != right_time))
        return mismatch(reader, left, right);
    left->type.kind = left_time ? KIND_FLOAT : left->type.kind;
    right->type.kind = right_time ? KIND_FLOAT : right->type.kind;
    KJ_TRY(cast_both(reader, left, right, FLOAT_TYPE));
    if (operation == '/' && is_known(right) && right->scalar.word.real == 0)
        return qasm_fail(reader, NULL, "this divides by zero");
    left->type.kind = time ? KIND_DURATION : KIND_FLOAT;
    if (operation == '%')
        return qasm_compute(reader, KJ_COMPUTE_REAL_REMAINDER, left->scalar, right->scalar, &left->scalar);
    return qasm_real(reader, operators[operation].on_reals, &left->scalar, right->scalar);
}

static kj_status arithmetic(qasm_reader *reader, int operation, qasm_value *left, qasm_value *right)
{
    if (right->truncated_at)
        left->truncated_at = right->truncated_at;
    if (is_integral(left) && is_integral(right) && stays_integral(operation, left, right))
        return integer_arithmetic(reader, operation, left, right);
    if (stays_angular(operation, left, right))
        return angle_arithmetic(reader, operation, left, right);
    if (left->type.kind == KIND_COMPLEX || right->type.kind == KIND_COMPLEX)
        return complex_arithmetic(reader, operation, left, right);
    return real_arithmetic(reader, operation, left, right);
}

/* The left operand is the low bits, as in an alias. */
static kj_status join(qasm_reader *reader, qasm_value *left, const qasm_value *right)
{
    if (left->type.kind != KIND_BITS || right->type.kind != KIND_BITS)
        return mismatch(reader, left, right);
    qasm_value low = *left;
    uint32_t width = low.type.width + right->type.width;
    if (width > KJ_MAX_BITS)
        return qasm_refuse(reader, NULL, "a register may have at most %d bits", KJ_MAX_BITS);
    qasm_scalar *words, bit;
    KJ_TRY(qasm_spend(reader, width));
    KJ_TRY(qasm_make_bits(reader, width, left, &words));
    for (uint32_t i = 0; i < width; i++) {
        KJ_TRY(i < low.type.width ? qasm_bit_at(reader, &low, i, &bit)
                                  : qasm_bit_at(reader, right, i - low.type.width, &bit));
        KJ_TRY(qasm_deposit(reader, words, i, bit));
    }
    return KJ_OK;
}

kj_status qasm_binary(qasm_reader *reader, int operation, qasm_value *left, qasm_value *right)
{
    /* clang-format off */
    switch (operation) {
    case '<': case '>': case TOKEN_AT_MOST: case TOKEN_AT_LEAST: case TOKEN_EQUAL: case TOKEN_UNEQUAL:
        return compare(reader, operation, left, right);
    case '&': case '|': case '^':
        return bitwise(reader, operation, left, right);
    case TOKEN_LEFT: case TOKEN_RIGHT:
        return shift(reader, operation, left, right);
    case TOKEN_AND: case TOKEN_OR:
        KJ_TRY(cast_both(reader, left, right, BOOL_TYPE));
        return bitwise(reader, operation == TOKEN_AND ? '&' : '|', left, right);
    case TOKEN_JOIN:
        return join(reader, left, right);
    case '~':
        *left = *right;
        return qasm_unary(reader, operation, left);
    default:
        return arithmetic(reader, operation, left, right);
    }
    /* clang-format on */
}

static kj_status complement(qasm_reader *reader, qasm_value *value)
{
    qasm_value source = *value;
    qasm_scalar *words;
    KJ_TRY(qasm_make_bits(reader, source.type.width, value, &words));
    value->type = source.type;
    uint32_t count = qasm_word_count(source.type);
    for (uint32_t i = 0; i < count; i++)
        KJ_TRY(qasm_compute(reader, KJ_COMPUTE_XOR, qasm_word_at(&source, i), qasm_known(UINT64_MAX),
                            &words[i]));
    return qasm_wrap(reader, &words[count - 1], source.type);
}

kj_status qasm_unary(qasm_reader *reader, int operation, qasm_value *value)
{
    qasm_kind kind = value->type.kind;
    if (operation == '!' || (operation == '~' && kind == KIND_BOOL)) {
        KJ_TRY(qasm_cast(reader, value, BOOL_TYPE));
        return qasm_with(reader, KJ_COMPUTE_XOR, &value->scalar, 1);
    }
    if (kind == KIND_VOID || (operation == '~' && !has_bits(value)))
        return qasm_fail(reader, NULL, "this operator does not apply to %s", qasm_kind_name(kind));
    if (operation != '-')
        return operation == '~' ? complement(reader, value) : KJ_OK;
    if (kind == KIND_FLOAT || kind == KIND_DURATION)
        return qasm_real(reader, KJ_NODE_NEGATE, &value->scalar, value->scalar);
    qasm_value factor = qasm_value_of(KIND_INT, 0, qasm_known(UINT64_MAX));
    KJ_TRY(arithmetic(reader, '*', value, &factor));
    if (value->type.kind == KIND_UINT)
        value->type = INT_TYPE;
    return KJ_OK;
}

typedef enum function_kind { REAL, FLOOR, CEILING, PART, POPCOUNT, ROTATE, OPERATOR } function_kind;

typedef struct function {
    const char *name;
    function_kind kind;
    int detail;
} function;

static const function functions[] = {{"sin", REAL, KJ_NODE_SIN},
                                     {"cos", REAL, KJ_NODE_COS},
                                     {"tan", REAL, KJ_NODE_TAN},
                                     {"arcsin", REAL, KJ_NODE_ASIN},
                                     {"arccos", REAL, KJ_NODE_ACOS},
                                     {"arctan", REAL, KJ_NODE_ATAN},
                                     {"asin", REAL, KJ_NODE_ASIN},
                                     {"acos", REAL, KJ_NODE_ACOS},
                                     {"atan", REAL, KJ_NODE_ATAN},
                                     {"exp", REAL, KJ_NODE_EXP},
                                     {"log", REAL, KJ_NODE_LOG},
                                     {"ln", REAL, KJ_NODE_LOG},
                                     {"sqrt", REAL, KJ_NODE_SQRT},
                                     {"floor", FLOOR, 0},
                                     {"ceiling", CEILING, 0},
                                     {"real", PART, 0},
                                     {"imag", PART, 1},
                                     {"popcount", POPCOUNT, 0},
                                     {"rotl", ROTATE, 1},
                                     {"rotr", ROTATE, -1},
                                     {"mod", OPERATOR, '%'},
                                     {"pow", OPERATOR, TOKEN_POWER}};

static kj_status apply_real(qasm_reader *reader, const function *called, qasm_value *value)
{
    if (value->type.kind == KIND_COMPLEX && called->kind == REAL &&
        (called->detail == KJ_NODE_EXP || called->detail == KJ_NODE_SQRT)) {
        double complex number;
        KJ_TRY(known_complex(reader, value, &number));
        return set_complex(reader, called->detail == KJ_NODE_EXP ? cexp(number) : csqrt(number), value);
    }
    KJ_TRY(qasm_cast(reader, value, FLOAT_TYPE));
    qasm_scalar *real = &value->scalar;
    if (called->kind == REAL)
        return qasm_real(reader, (kj_node_kind)called->detail, real, *real);
    if (called->kind == CEILING)
        KJ_TRY(qasm_real(reader, KJ_NODE_NEGATE, real, *real));
    KJ_TRY(qasm_with(reader, KJ_COMPUTE_FLOOR, real, 0));
    return called->kind == CEILING ? qasm_real(reader, KJ_NODE_NEGATE, real, *real) : KJ_OK;
}

static kj_status count_ones(qasm_reader *reader, qasm_value *value)
{
    qasm_scalar total = qasm_known(0);
    KJ_TRY(qasm_cast(reader, value, (qasm_type){KIND_BITS, value->type.width ? value->type.width : 64}));
    for (uint32_t i = 0; i < qasm_word_count(value->type); i++) {
        qasm_scalar ones = qasm_word_at(value, i);
        KJ_TRY(qasm_with(reader, KJ_COMPUTE_POPCOUNT, &ones, 0));
        KJ_TRY(qasm_compute(reader, KJ_COMPUTE_ADD, total, ones, &total));
    }
    *value = qasm_value_of(KIND_INT, 0, total);
    return KJ_OK;
}

kj_status qasm_call_built_in(qasm_reader *reader, const qasm_node *node, qasm_value *value)
{
    const char *name = node->symbol->name;
    const function *called = functions;
    while (strcmp(called->name, name) != 0)
        if (++called == functions + KJ_LENGTH(functions))
            return qasm_fail(reader, node->at, "there is no function called '%s'", name);
    qasm_value second = {0};
    QASM_EACH (argument, node->a)
        KJ_TRY(qasm_evaluate(reader, argument, argument == node->a ? value : &second));
    qasm_mark(reader, node->at);
    KJ_TRY(kj_check_count(name, "takes", called->kind >= ROTATE ? 2 : 1, "argument", qasm_length(node->a),
                          reader->error));
    if ((called->kind == POPCOUNT || called->kind == ROTATE) && !has_bits(value))
        return qasm_fail(reader, NULL, "'%s' needs bits, but this is %s", name,
                         qasm_kind_name(value->type.kind));
    switch (called->kind) {
    case OPERATOR: return arithmetic(reader, called->detail, value, &second);
    case POPCOUNT: return count_ones(reader, value);
    case ROTATE:
        value->type.width = value->type.width ? value->type.width : 64;
        KJ_TRY(qasm_cast(reader, &second, INT_TYPE));
        return move_bits(reader, value, &second, called->detail, true);
    case PART:
        KJ_TRY(qasm_cast(reader, value, COMPLEX_TYPE));
        *value = qasm_value_of(KIND_FLOAT, 0, value->parts[called->detail]);
        return KJ_OK;
    default: return apply_real(reader, called, value);
    }
}
