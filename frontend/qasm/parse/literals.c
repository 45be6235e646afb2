/* The values of numbers and bit strings. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "frontend/qasm/reader.h"
#include "support/bits.h"

static int digit_value(char byte)
{
    int letter = byte | 0x20;
    return byte >= '0' && byte <= '9' ? byte - '0' : letter >= 'a' && letter <= 'f' ? letter - 'a' + 10 : 16;
}

static kj_status read_real(qasm_reader *reader, const qasm_token *token, double *real)
{
    const char *digits = token->start;
    if (memchr(digits, '_', token->digits)) {
        char *plain;
        KJ_TRY(QASM_NEW(reader, syntax, plain, token->digits + 1));
        for (size_t i = 0, length = 0; i < token->digits; i++)
            if (digits[i] != '_')
                plain[length++] = digits[i];
        digits = plain;
    }
    *real = kj_parse_number(digits, NULL);
    return isfinite(*real) ? KJ_OK : qasm_fail(reader, token->start, "this number is too large");
}

/* words = words * factor + addend, for a factor and an addend below 2^32. */
static void scale_words(qasm_scalar *words, uint32_t *count, uint64_t factor, uint64_t addend)
{
    for (uint32_t i = 0; i < *count; i++) {
        uint64_t low = (words[i].word.bits & UINT32_MAX) * factor + addend;
        uint64_t high = (words[i].word.bits >> 32) * factor + (low >> 32);
        words[i].word.bits = high << 32 | (low & UINT32_MAX);
        addend = high >> 32;
    }
    if (addend)
        words[(*count)++].word.bits = addend; /* NOLINT(*ArrayBound): there is a word for each 16 digits */
}

static kj_status read_integer(qasm_reader *reader, const qasm_token *token, int base, qasm_value *value)
{
    const char *digit = token->start + (base == 10 ? 0 : 2), *end = token->start + token->digits;
    if (token->digits > KJ_MAX_BITS)
        return qasm_refuse(reader, token->start, "a number may have at most %d digits", KJ_MAX_BITS);
    qasm_scalar small = qasm_known(0), *words = &small;
    if (token->digits > 16)
        KJ_TRY(QASM_NEW(reader, syntax, words, token->digits / 16 + 1));
    uint32_t count = 1;
    do {
        uint64_t factor = 1, group = 0;
        for (; (digit < end || factor == 1) && factor < 1 << 27; digit++) {
            if (*digit == '_' && digit + 1 < end)
                continue;
            if (digit >= end || digit_value(*digit) >= base)
                return qasm_fail(reader, digit, "expected a digit in base %d", base);
            factor *= (uint64_t)base;
            group = group * (uint64_t)base + (uint64_t)digit_value(*digit);
        }
        KJ_TRY(qasm_spend(reader, count / 4));
        scale_words(words, &count, factor, group);
    } while (digit < end);
    if (count > 1)
        *value = (qasm_value){.type = {KIND_BITS, 64 * count - 63 + kj_highest(words[count - 1].word.bits)},
                              .parts = words};
    else if (words->word.integer < 0)
        *value = qasm_value_of(KIND_UINT, 64, *words);
    else
        *value = qasm_value_of(KIND_INT, 0, *words);
    return KJ_OK;
}

static bool is_text(const char *start, const char *end, const char *text)
{
    return (size_t)(end - start) == strlen(text) && !memcmp(start, text, strlen(text));
}

/* The nanoseconds in a unit of time, or 0 if it is none. */
static double nanoseconds_in(const char *start, const char *end)
{
    static const struct {
        const char *name;
        double nanoseconds;
    } units[] = {{"dt", NAN}, {"ns", 1},   {"us", 1e3},       {"µs", 1e3},
                 {"μs", 1e3}, {"ms", 1e6}, {"s", QASM_SECOND}};
    for (size_t i = 0; i < KJ_LENGTH(units); i++)
        if (is_text(start, end, units[i].name))
            return units[i].nanoseconds;
    return 0;
}

static kj_status read_with_unit(qasm_reader *reader, const qasm_token *token, const char *unit,
                                const char *end, qasm_value *value)
{
    double real, nanoseconds = nanoseconds_in(unit, end);
    KJ_TRY(read_real(reader, token, &real));
    if (is_text(unit, end, "j"))
        return qasm_fail(reader, token->start,
                         "this is a complex number as Python writes it, but a gate's angle must be real");
    if (reader->version == 3 && is_text(unit, end, "im")) {
        qasm_scalar *parts;
        KJ_TRY(QASM_NEW(reader, syntax, parts, 2));
        parts[1] = qasm_known_real(real);
        *value = (qasm_value){.type.kind = KIND_COMPLEX, .parts = parts};
        return KJ_OK;
    }
    if (reader->version == 2 || nanoseconds == 0)
        return qasm_fail(reader, unit, "a name cannot touch a number; to multiply them, write * between");
    /* 1.1us is 1100ns, though the double nearest to 1.1 is a little more. */
    real *= nanoseconds;
    if (fabs(real - round(real)) <= DBL_EPSILON * real)
        real = round(real);
    *value = qasm_value_of(KIND_DURATION, 0, qasm_known_real(real));
    return KJ_OK;
}

kj_status qasm_number(qasm_reader *reader, qasm_value *value)
{
    qasm_token token = reader->cursor.token;
    KJ_TRY(qasm_advance(reader));
    int prefix = token.start[0] == '0' && token.digits > 1 ? token.start[1] | 0x20 : 0;
    int base = prefix == 'x' ? 16 : prefix == 'o' ? 8 : prefix == 'b' ? 2 : 10;
    if (token.start + token.digits < token.end)
        return read_with_unit(reader, &token, token.start + token.digits, token.end, value);
    qasm_token next = reader->cursor.token;
    if (next.kind == TOKEN_NAME && base == 10 &&
        (nanoseconds_in(next.start, next.end) != 0 || is_text(next.start, next.end, "im"))) {
        KJ_TRY(read_with_unit(reader, &token, next.start, next.end, value));
        return qasm_advance(reader);
    }
    if (base != 10 || (!token.is_real && !reader->reals_only)) {
        KJ_TRY(read_integer(reader, &token, base, value));
        return reader->reals_only ? qasm_cast(reader, value, (qasm_type){KIND_FLOAT, 0}) : KJ_OK;
    }
    *value = qasm_value_of(KIND_FLOAT, 0, qasm_known(0));
    return read_real(reader, &token, &value->scalar.word.real);
}

kj_status qasm_bit_string(qasm_reader *reader, qasm_value *value)
{
    const char *start = reader->cursor.token.start + 1, *end = reader->cursor.token.end - 1;
    if (start == end || start + strspn(start, "01_") != end || *start == '_')
        return qasm_fail(reader, start - 1, "a string here may hold only the bits 0 and 1");
    qasm_scalar *words;
    KJ_TRY(QASM_NEW(reader, syntax, words, (size_t)(end - start) / 64 + 1));
    uint32_t width = 0;
    while (end-- > start) {
        if (*end == '_')
            continue;
        if (width == KJ_MAX_BITS)
            return qasm_refuse(reader, start - 1, "a string may hold at most %d bits", KJ_MAX_BITS);
        words[width / 64].word.bits |= *end == '1' ? kj_bit(width) : 0;
        width++;
    }
    *value = (qasm_value){.type = {KIND_BITS, width}, .scalar = *words, .parts = width > 64 ? words : NULL};
    return qasm_advance(reader);
}
