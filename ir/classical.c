#include "ir/classical.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "support/bits.h"

enum { MAX_EXTERNS = 1024 };

unsigned kj_computation_arity(kj_computation computation)
{
    if (computation >= KJ_COMPUTE_REAL)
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
    if (ir->externs.count >= MAX_EXTERNS)
        return kj_fail(error, KJ_TOO_LARGE, "a circuit may have at most %d externs", MAX_EXTERNS);
    for (size_t i = 0; i < ir->externs.count; i++) {
        const char *other = ir->externs.items[i].name;
        if (strlen(other) == name_length && memcmp(other, name, name_length) == 0)
            return kj_fail(error, KJ_INVALID, "the extern '%s' is already declared", other);
    }
    kj_extern added = {kj_duplicate(name, name_length), kj_duplicate(signature, strlen(signature))};
    if (added.name && added.signature && KJ_PUSH(ir->externs, added))
        return KJ_OK;
    kj_free(added.name);
    kj_free(added.signature);
    return kj_out_of_memory(error);
}
