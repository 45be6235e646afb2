/* Conversions between the classical types. */
#include <math.h>

#include "frontend/qasm/reader.h"
#include "support/bits.h"

const char *qasm_kind_name(qasm_kind kind)
{
    static const char *const names[] = {"nothing",  "a bool",  "bits",       "an int",          "a uint",
                                        "an angle", "a float", "a duration", "a complex number"};
    return names[kind];
}

kj_status qasm_wrap(qasm_reader *reader, qasm_scalar *scalar, qasm_type type)
{
    if (type.width % 64 == 0)
        return KJ_OK;
    /* The specification's own examples count with int[1](bit), so that is 1 and not -1. */
    if (type.kind != KIND_INT || type.width == 1)
        return qasm_with(reader, KJ_COMPUTE_AND, scalar, kj_low_bits(type.width % 64));
    KJ_TRY(qasm_with(reader, KJ_COMPUTE_SHIFT_LEFT, scalar, 64 - type.width));
    return qasm_with(reader, KJ_COMPUTE_SHIFT_RIGHT, scalar, 64 - type.width);
}

kj_status qasm_make_bits(qasm_reader *reader, uint32_t width, qasm_value *value, qasm_scalar **words)
{
    *value = qasm_value_of(KIND_BITS, width, qasm_known(0));
    *words = &value->scalar;
    if (width <= 64)
        return KJ_OK;
    KJ_TRY(qasm_spend(reader, qasm_word_count(value->type)));
    KJ_TRY(QASM_NEW(reader, scratch, *words, qasm_word_count(value->type)));
    value->parts = *words;
    return KJ_OK;
}

kj_status qasm_make_complex(qasm_reader *reader, qasm_scalar real, qasm_scalar imaginary, qasm_value *value)
{
    qasm_scalar *parts;
    KJ_TRY(QASM_NEW(reader, scratch, parts, 2));
    parts[0] = real;
    parts[1] = imaginary;
    *value = (qasm_value){.type.kind = KIND_COMPLEX, .parts = parts};
    return KJ_OK;
}

kj_status qasm_bit_at(qasm_reader *reader, const qasm_value *value, uint32_t index, qasm_scalar *bit)
{
    *bit = qasm_word_at(value, index / 64);
    if (value->type.width == 1 && index == 0)
        return KJ_OK;
    KJ_TRY(qasm_with(reader, KJ_COMPUTE_SHIFT_RIGHT_UNSIGNED, bit, index % 64));
    return qasm_with(reader, KJ_COMPUTE_AND, bit, 1);
}

kj_status qasm_deposit(qasm_reader *reader, qasm_scalar *words, uint32_t index, qasm_scalar bits)
{
    KJ_TRY(qasm_with(reader, KJ_COMPUTE_SHIFT_LEFT, &bits, index % 64));
    return qasm_compute(reader, KJ_COMPUTE_OR, words[index / 64], bits, &words[index / 64]);
}

static kj_status to_bool(qasm_reader *reader, qasm_value *value)
{
    qasm_scalar *scalar = &value->scalar;
    if (value->type.kind != KIND_FLOAT && value->type.width == 1)
        return KJ_OK;
    for (uint32_t i = 0; value->parts && i < qasm_word_count(value->type); i++)
        KJ_TRY(qasm_compute(reader, KJ_COMPUTE_OR, i ? *scalar : qasm_known(0), value->parts[i], scalar));
    if (value->type.kind != KIND_FLOAT)
        return qasm_compute(reader, KJ_COMPUTE_LESS_UNSIGNED, qasm_known(0), *scalar, scalar);
    KJ_TRY(qasm_with(reader, KJ_COMPUTE_REAL_EQUAL, scalar, 0));
    return qasm_with(reader, KJ_COMPUTE_XOR, scalar, 1);
}

static kj_status to_float(qasm_reader *reader, qasm_value *value)
{
    qasm_type type = value->type;
    if (!value->parts) {
        bool is_signed = type.kind == KIND_INT || type.kind == KIND_BOOL;
        KJ_TRY(qasm_with(reader, is_signed ? KJ_COMPUTE_SIGNED_TO_REAL : KJ_COMPUTE_UNSIGNED_TO_REAL,
                         &value->scalar, 0));
        if (type.kind != KIND_ANGLE)
            return KJ_OK;
        return qasm_real(reader, KJ_NODE_MULTIPLY, &value->scalar,
                         qasm_known_real(ldexp(2 * KJ_PI, -(int)type.width)));
    }
    value->scalar = qasm_known_real(0);
    for (uint32_t i = qasm_word_count(type); i-- > 0;) {
        qasm_scalar word = value->parts[i];
        KJ_TRY(qasm_with(reader, KJ_COMPUTE_UNSIGNED_TO_REAL, &word, 0));
        KJ_TRY(qasm_real(reader, KJ_NODE_MULTIPLY, &value->scalar, qasm_known_real(0x1p64)));
        KJ_TRY(qasm_real(reader, KJ_NODE_ADD, &value->scalar, word));
    }
    return KJ_OK;
}

/* Rounds to the nearest angle of the new width, and a tie to the even one. Bits keep their pattern. */
static kj_status to_angle(qasm_reader *reader, qasm_value *value, qasm_type type)
{
    uint32_t width = value->type.width;
    if (value->type.kind == KIND_BITS) {
        value->scalar = qasm_word_at(value, 0);
        return qasm_wrap(reader, &value->scalar, type);
    }
    if (value->type.kind != KIND_ANGLE) {
        if (value->type.kind != KIND_FLOAT)
            KJ_TRY(to_float(reader, value));
        KJ_TRY(qasm_with(reader, KJ_COMPUTE_TURNS, &value->scalar, 0));
        width = 64;
    }
    if (width <= type.width)
        return qasm_with(reader, KJ_COMPUTE_SHIFT_LEFT, &value->scalar, type.width - width);
    qasm_scalar odd = value->scalar;
    KJ_TRY(qasm_with(reader, KJ_COMPUTE_SHIFT_RIGHT_UNSIGNED, &odd, width - type.width));
    KJ_TRY(qasm_with(reader, KJ_COMPUTE_AND, &odd, 1));
    KJ_TRY(qasm_compute(reader, KJ_COMPUTE_ADD, value->scalar, odd, &value->scalar));
    KJ_TRY(qasm_with(reader, KJ_COMPUTE_ADD, &value->scalar, kj_bit(width - type.width - 1) - 1));
    KJ_TRY(qasm_with(reader, KJ_COMPUTE_SHIFT_RIGHT_UNSIGNED, &value->scalar, width - type.width));
    return qasm_wrap(reader, &value->scalar, type);
}

static kj_status to_integer(qasm_reader *reader, qasm_value *value, qasm_type type)
{
    qasm_value source = *value;
    if (source.type.kind == KIND_FLOAT) {
        KJ_TRY(qasm_with(reader, KJ_COMPUTE_TRUNCATE, &source.scalar, 0));
        source.type = (qasm_type){KIND_INT, 0};
    }
    qasm_scalar *words;
    KJ_TRY(qasm_make_bits(reader, type.width, value, &words));
    value->truncated_at = source.truncated_at;
    uint32_t count = qasm_word_count(type);
    for (uint32_t i = 0; i < count; i++)
        words[i] = qasm_word_at(&source, i);
    uint32_t unsigned_width = source.type.kind == KIND_BOOL  ? 1
                              : source.type.kind == KIND_INT ? 0
                                                             : source.type.width;
    bool fits = unsigned_width && unsigned_width + (type.kind == KIND_INT) <= type.width;
    return fits ? KJ_OK : qasm_wrap(reader, &words[count - 1], type);
}

kj_status qasm_cast(qasm_reader *reader, qasm_value *value, qasm_type type)
{
    qasm_kind from = value->type.kind;
    if (from == type.kind && value->type.width == type.width)
        return KJ_OK;
    if (from == KIND_VOID)
        return qasm_fail(reader, NULL, "this call has no result, but %s is needed",
                         qasm_kind_name(type.kind));
    if (from >= KIND_DURATION || type.kind == KIND_DURATION)
        return qasm_fail(reader, NULL, "expected %s, but this is %s", qasm_kind_name(type.kind),
                         qasm_kind_name(from));
    if (type.kind == KIND_BOOL)
        KJ_TRY(to_bool(reader, value));
    else if (type.kind == KIND_ANGLE)
        KJ_TRY(to_angle(reader, value, type));
    else if (type.kind < KIND_ANGLE)
        KJ_TRY(to_integer(reader, value, type));
    else if (from != KIND_FLOAT)
        KJ_TRY(to_float(reader, value));
    if (type.kind == KIND_COMPLEX)
        return qasm_make_complex(reader, value->scalar, qasm_known_real(0), value);
    value->type = type;
    value->parts = type.width > 64 ? value->parts : NULL;
    return KJ_OK;
}
