#include "ir/classical.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "support/bits.h"

enum { MAX_EXTERNS = 1024 };

#define REAL(function) (KJ_COMPUTE_REAL + KJ_NODE_##function - KJ_NODE_NEGATE)

/* clang-format off */
const kj_op_syntax kj_computation_syntax[KJ_COMPUTATIONS] = {
    [KJ_COMPUTE_CONSTANT]             = {"constant",             "=w",  false, ""},
    [KJ_COMPUTE_INPUT]                = {"input",                "=n",  true,  ""},
    [KJ_COMPUTE_LOAD]                 = {"load",                 "=cn", false, ""},
    [KJ_COMPUTE_STORE]                = {"store",                "vcn", false, ""},
    [KJ_COMPUTE_ARGUMENT]             = {"argument",             "v",   false, ""},
    [KJ_COMPUTE_CALL]                 = {"call",                 "=n",  false, ""},
    [KJ_COMPUTE_COPY]                 = {"copy",                 "=v",  false, "A"},
    [KJ_COMPUTE_POPCOUNT]             = {"popcount",             "=v",  false, "popcount(uint[64](A))"},
    [KJ_COMPUTE_SIGNED_TO_REAL]       = {"signed_to_real",       "=v",  true,  "float(A)"},
    [KJ_COMPUTE_UNSIGNED_TO_REAL]     = {"unsigned_to_real",     "=v",  true,  "float(uint[64](A))"},
    [KJ_COMPUTE_TRUNCATE]             = {"truncate",             "=v",  false, "int(X)"},
    [KJ_COMPUTE_WHOLE]                = {"whole",                "=v",  false, "int(X)"},
    [KJ_COMPUTE_TURNS]                = {"turns",                "=v",  false, "int(bit[64](angle[64](X)))"},
    [KJ_COMPUTE_FLOOR]                = {"real_floor",           "=v",  true,  "floor(X)"},
    [KJ_COMPUTE_ADD]                  = {"add",                  "=vv", false, "A + B"},
    [KJ_COMPUTE_SUBTRACT]             = {"subtract",             "=vv", false, "A - B"},
    [KJ_COMPUTE_MULTIPLY]             = {"multiply",             "=vv", false, "A * B"},
    [KJ_COMPUTE_DIVIDE]               = {"divide",               "=vv", false, "A / B"},
    [KJ_COMPUTE_DIVIDE_UNSIGNED]      = {"divide_unsigned",      "=vv", false, "int(uint[64](A) / uint[64](B))"},
    [KJ_COMPUTE_REMAINDER]            = {"remainder",            "=vv", false, "A % B"},
    [KJ_COMPUTE_REMAINDER_UNSIGNED]   = {"remainder_unsigned",   "=vv", false, "int(uint[64](A) % uint[64](B))"},
    [KJ_COMPUTE_POWER]                = {"power",                "=vv", false, "A ** B"},
    [KJ_COMPUTE_AND]                  = {"and",                  "=vv", false, "A & B"},
    [KJ_COMPUTE_OR]                   = {"or",                   "=vv", false, "A | B"},
    [KJ_COMPUTE_XOR]                  = {"xor",                  "=vv", false, "A ^ B"},
    [KJ_COMPUTE_SHIFT_LEFT]           = {"shift_left",           "=vv", false, "A << B"},
    [KJ_COMPUTE_SHIFT_RIGHT]          = {"shift_right",          "=vv", false, "A >> B"},
    [KJ_COMPUTE_SHIFT_RIGHT_UNSIGNED] = {"shift_right_unsigned", "=vv", false, "int(uint[64](A) >> B)"},
    [KJ_COMPUTE_EQUAL]                = {"equal",                "=vv", false, "A == B"},
    [KJ_COMPUTE_LESS]                 = {"less",                 "=vv", false, "A < B"},
    [KJ_COMPUTE_LESS_UNSIGNED]        = {"less_unsigned",        "=vv", false, "uint[64](A) < uint[64](B)"},
    [KJ_COMPUTE_INDEX]                = {"index",                "=vv", false, "A + B * int(A < 0)"},
    [KJ_COMPUTE_REAL_EQUAL]           = {"real_equal",           "=vv", false, "X == Y"},
    [KJ_COMPUTE_REAL_LESS]            = {"real_less",            "=vv", false, "X < Y"},
    [KJ_COMPUTE_REAL_REMAINDER]       = {"real_remainder",       "=vv", true,  "X % Y"},
    [REAL(NEGATE)]                    = {"real_negate",          "=v",  true,  "-X"},
    [REAL(HALVE)]                     = {"real_halve",           "=v",  true,  "X / 2"},
    [REAL(SIN)]                       = {"real_sin",             "=v",  true,  "sin(X)"},
    [REAL(COS)]                       = {"real_cos",             "=v",  true,  "cos(X)"},
    [REAL(TAN)]                       = {"real_tan",             "=v",  true,  "tan(X)"},
    [REAL(ASIN)]                      = {"real_asin",            "=v",  true,  "arcsin(X)"},
    [REAL(ACOS)]                      = {"real_acos",            "=v",  true,  "arccos(X)"},
    [REAL(ATAN)]                      = {"real_atan",            "=v",  true,  "arctan(X)"},
    [REAL(EXP)]                       = {"real_exp",             "=v",  true,  "exp(X)"},
    [REAL(LOG)]                       = {"real_log",             "=v",  true,  "log(X)"},
    [REAL(SQRT)]                      = {"real_sqrt",            "=v",  true,  "sqrt(X)"},
    [REAL(ADD)]                       = {"real_add",             "=vv", true,  "X + Y"},
    [REAL(SUBTRACT)]                  = {"real_subtract",        "=vv", true,  "X - Y"},
    [REAL(MULTIPLY)]                  = {"real_multiply",        "=vv", true,  "X * Y"},
    [REAL(DIVIDE)]                    = {"real_divide",          "=vv", true,  "X / Y"},
    [REAL(POWER)]                     = {"real_power",           "=vv", true,  "X ** Y"},
};
/* clang-format on */

const kj_op_syntax kj_control_syntax[KJ_CONTROLS] = {
    [KJ_CONTROL_IF] = {"if", "v{", false, "if "},    [KJ_CONTROL_LOOP] = {"loop", "{", false, "loop {"},
    [KJ_CONTROL_SCOPE] = {"scope", "{", false, "{"}, [KJ_CONTROL_ELSE] = {"} else", "{", false, "} else {"},
    [KJ_CONTROL_END] = {"}", "", false, "}"},        [KJ_CONTROL_BREAK] = {"break", "n", false, "break"},
    [KJ_CONTROL_STOP] = {"stop", "", false, "end"},  [KJ_CONTROL_CLASH] = {"clash", "", false, "fail"},
};

unsigned kj_computation_arity(kj_computation computation)
{
    if (kj_is_real_function(computation))
        return kj_node_arity(kj_real_function(computation));
    return computation >= KJ_COMPUTE_ADD ? 2 : computation >= KJ_COMPUTE_COPY;
}

static kj_status to_integer(double real, bool whole, kj_word *result, kj_error **error)
{
    if (!(real >= -0x1p63 && real < 0x1p64) || (whole && real != trunc(real)))
        return kj_fail(error, KJ_INVALID, "%g is not a 64-bit integer", real);
    result->bits = real < 0 ? (uint64_t)(int64_t)real : (uint64_t)real;
    return KJ_OK;
}

static kj_status to_turns(double radians, kj_word *result, kj_error **error)
{
    if (!isfinite(radians))
        return kj_fail(error, KJ_INVALID, "an angle must be a finite number");
    double turns = radians / (2 * KJ_PI), units = round((turns - floor(turns)) * 0x1p64);
    result->bits = units < 0x1p64 ? (uint64_t)units : 0;
    return KJ_OK;
}

static kj_status divide(kj_computation computation, kj_word a, kj_word b, kj_word *result, kj_error **error)
{
    if (b.bits == 0)
        return kj_fail(error, KJ_INVALID, "an integer is divided by zero");
    /* The most negative integer over -1 would trap. */
    if (computation == KJ_COMPUTE_DIVIDE)
        result->bits = b.integer == -1 ? -a.bits : (uint64_t)(a.integer / b.integer);
    else if (computation == KJ_COMPUTE_REMAINDER)
        result->integer = b.integer == -1 ? 0 : a.integer % b.integer;
    else
        result->bits = computation == KJ_COMPUTE_DIVIDE_UNSIGNED ? a.bits / b.bits : a.bits % b.bits;
    return KJ_OK;
}

static uint64_t power(uint64_t base, uint64_t exponent)
{
    uint64_t product = 1;
    for (; exponent; exponent >>= 1, base *= base)
        product *= exponent & 1 ? base : 1;
    return product;
}

kj_status kj_compute(kj_computation computation, kj_word a, kj_word b, kj_word *result, kj_error **error)
{
    switch (computation) {
    case KJ_COMPUTE_COPY: *result = a; break;
    case KJ_COMPUTE_POPCOUNT: result->bits = kj_count_bits(a.bits); break;
    case KJ_COMPUTE_SIGNED_TO_REAL: result->real = (double)a.integer; break;
    case KJ_COMPUTE_UNSIGNED_TO_REAL: result->real = (double)a.bits; break;
    case KJ_COMPUTE_TRUNCATE: return to_integer(a.real, false, result, error);
    case KJ_COMPUTE_WHOLE: return to_integer(a.real, true, result, error);
    case KJ_COMPUTE_TURNS: return to_turns(a.real, result, error);
    case KJ_COMPUTE_FLOOR: result->real = floor(a.real); break;
    case KJ_COMPUTE_ADD: result->bits = a.bits + b.bits; break;
    case KJ_COMPUTE_SUBTRACT: result->bits = a.bits - b.bits; break;
    case KJ_COMPUTE_MULTIPLY: result->bits = a.bits * b.bits; break;
    case KJ_COMPUTE_DIVIDE:
    case KJ_COMPUTE_DIVIDE_UNSIGNED:
    case KJ_COMPUTE_REMAINDER:
    case KJ_COMPUTE_REMAINDER_UNSIGNED: return divide(computation, a, b, result, error);
    case KJ_COMPUTE_POWER:
        if (b.integer < 0)
            return kj_fail(error, KJ_INVALID, "an integer is raised to the negative power %" PRId64,
                           b.integer);
        result->bits = power(a.bits, b.bits);
        break;
    case KJ_COMPUTE_AND: result->bits = a.bits & b.bits; break;
    case KJ_COMPUTE_OR: result->bits = a.bits | b.bits; break;
    case KJ_COMPUTE_XOR: result->bits = a.bits ^ b.bits; break;
    case KJ_COMPUTE_SHIFT_LEFT: result->bits = b.bits < 64 ? a.bits << b.bits : 0; break;
    case KJ_COMPUTE_SHIFT_RIGHT: result->integer = a.integer >> KJ_MIN(b.bits, 63); break;
    case KJ_COMPUTE_SHIFT_RIGHT_UNSIGNED: result->bits = b.bits < 64 ? a.bits >> b.bits : 0; break;
    case KJ_COMPUTE_EQUAL: result->bits = a.bits == b.bits; break;
    case KJ_COMPUTE_LESS: result->bits = a.integer < b.integer; break;
    case KJ_COMPUTE_LESS_UNSIGNED: result->bits = a.bits < b.bits; break;
    case KJ_COMPUTE_INDEX:
        result->bits = a.integer < 0 ? a.bits + b.bits : a.bits;
        if (result->bits >= b.bits)
            return kj_fail(error, KJ_INVALID, "the index %" PRId64 " is out of range for a size of %" PRIu64,
                           a.integer, b.bits);
        break;
    case KJ_COMPUTE_REAL_EQUAL: result->bits = a.real == b.real; break;
    case KJ_COMPUTE_REAL_LESS: result->bits = a.real < b.real; break;
    case KJ_COMPUTE_REAL_REMAINDER: result->real = fmod(a.real, b.real); break;
    default: result->real = kj_function_apply(kj_real_function(computation), a.real, b.real);
    }
    return KJ_OK;
}

kj_status kj_check_signature(const char *signature, kj_error **error)
{
    size_t length = strlen(signature);
    if (length > KJ_MAX_EXTERN_ARGUMENTS + 1)
        return kj_fail(error, KJ_TOO_LARGE, "an extern may take at most %d arguments",
                       KJ_MAX_EXTERN_ARGUMENTS);
    if (!length || strspn(signature, "v?bBhHiIqQfd") != length || strchr(signature + 1, 'v'))
        return kj_fail(error, KJ_INVALID,
                       "a signature is a letter for the result (or v), then one for each argument, from "
                       "?bBhHiIqQfd");
    return KJ_OK;
}

kj_status kj_ir_add_extern(kj_ir *ir, const char *name, size_t name_length, const char *signature,
                           kj_error **error)
{
    KJ_TRY(kj_check_signature(signature, error));
    for (size_t i = 0; i < name_length || !i; i++)
        if (!name_length || (unsigned char)name[i] <= ' ')
            return kj_fail(error, KJ_INVALID, "an extern needs a name, with no spaces or control characters");
    if (ir->externs.count >= MAX_EXTERNS)
        return kj_fail(error, KJ_TOO_LARGE, "a circuit may have at most %d externs", MAX_EXTERNS);
    for (size_t i = 0; i < ir->externs.count; i++) {
        const char *other = ir->externs.items[i].name;
        if (strlen(other) == name_length && memcmp(other, name, name_length) == 0)
            return kj_fail(error, KJ_INVALID, "the extern '%s' is already declared", other);
    }
    kj_extern added = {kj_duplicate(name, name_length), kj_duplicate(signature, strlen(signature)), NULL};
    kj_error_set(&added.unbound, KJ_INVALID,
                 "the extern '%.*s' is not bound; the host must give it a function, through "
                 "kj_call_bind_extern in C or "
                 "externs= in Python",
                 (int)name_length, name);
    if (added.name && added.signature && kj_error_status(added.unbound) == KJ_INVALID &&
        KJ_PUSH(ir->externs, added))
        return KJ_OK;
    kj_free(added.name);
    kj_free(added.signature);
    kj_error_free(added.unbound);
    return kj_out_of_memory(error);
}

kj_status kj_verify_classical(const kj_ir *ir, const kj_op *op, kj_error **error)
{
    const uint32_t *arguments = kj_arguments(ir, op);
    if (op->variant >= (op->kind == KJ_OP_CONTROL   ? KJ_CONTROLS
                        : op->kind == KJ_OP_COMPUTE ? KJ_COMPUTATIONS
                                                    : 1))
        return kj_fail(error, KJ_INVALID, "an operation is of no known kind");
    if (op->kind == KJ_OP_CONTROL && op->variant != KJ_CONTROL_IF)
        return KJ_OK;
    uint32_t operands = op->kind == KJ_OP_COMPUTE ? kj_computation_arity(op->variant) : 0;
    for (uint32_t i = 0; i <= operands; i++)
        if (arguments[i] >= ir->variables)
            return kj_fail(error, KJ_INVALID, "there is no variable %u: the circuit has %u", arguments[i],
                           ir->variables);
    if (op->kind != KJ_OP_COMPUTE)
        return KJ_OK;
    uint32_t a = arguments[1], b = arguments[2];
    if (op->variant == KJ_COMPUTE_INPUT && a >= ir->elements)
        return kj_fail(error, KJ_INVALID, "there is no element %u: the parameters have %u", a, ir->elements);
    if (op->variant == KJ_COMPUTE_CALL && a >= ir->externs.count)
        return kj_fail(error, KJ_INVALID, "there is no extern %u: the circuit has %zu", a, ir->externs.count);
    if ((op->variant == KJ_COMPUTE_LOAD || op->variant == KJ_COMPUTE_STORE) &&
        (b < 1 || b > 64 || (uint64_t)a + b > ir->bits))
        return kj_fail(error, KJ_INVALID, "a load or a store takes from 1 to 64 of the circuit's %u bits",
                       ir->bits);
    return KJ_OK;
}

kj_status kj_nesting_follow(kj_nesting *nesting, const kj_ir *ir, const kj_op *op, kj_error **error)
{
    size_t depth = nesting->open.count;
    if (op->kind == KJ_OP_CONTROL && kj_opens_structure(op->variant))
        return KJ_PUSH(nesting->open, (uint8_t)op->variant) ? KJ_OK : kj_out_of_memory(error);
    if (kj_controls(op, KJ_CONTROL_BREAK) && (*kj_arguments(ir, op) < 1 || *kj_arguments(ir, op) > depth))
        return kj_fail(error, KJ_INVALID,
                       "a break leaves from 1 to all of the structures around it, and here there are %zu",
                       depth);
    if (kj_controls(op, KJ_CONTROL_END)) {
        if (!depth)
            return kj_fail(error, KJ_INVALID, "this '}' closes nothing");
        nesting->open.count--;
    } else if (kj_controls(op, KJ_CONTROL_ELSE)) {
        if (!depth || nesting->open.items[depth - 1] != KJ_CONTROL_IF)
            return kj_fail(error, KJ_INVALID, "this 'else' follows no 'if'");
        nesting->open.items[depth - 1] = KJ_CONTROL_ELSE;
    }
    if (!kj_computes(op, KJ_COMPUTE_CALL))
        return KJ_OK;
    const kj_extern *called = &ir->externs.items[kj_arguments(ir, op)[1]];
    size_t wanted = strlen(called->signature) - 1, given = 0;
    while (op - given > ir->ops.items && kj_computes(op - given - 1, KJ_COMPUTE_ARGUMENT))
        given++;
    if (given != wanted)
        return kj_fail(error, KJ_INVALID,
                       "the extern '%s' takes %zu arguments, but %zu come before this call", called->name,
                       wanted, given);
    return KJ_OK;
}

kj_status kj_verify_nesting(const kj_ir *ir, kj_error **error)
{
    kj_nesting nesting = {0};
    kj_status status = KJ_OK;
    for (size_t i = 0; status == KJ_OK && i < ir->ops.count; i++)
        status = kj_nesting_follow(&nesting, ir, &ir->ops.items[i], error);
    if (status == KJ_OK && nesting.open.count)
        status = kj_fail(error, KJ_INVALID, "a structure is never closed");
    kj_free(nesting.open.items);
    return status;
}
