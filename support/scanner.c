#include "support/scanner.h"

#include <string.h>

#include "support/decode.h"

/* The exact decimal form of any double is shorter. */
enum { MAX_NUMBER_BYTES = 1100, MAX_QUOTED_BYTES = 32 };

void kj_scan_spaces(kj_scanner *scanner)
{
    while (kj_scan_peek(scanner, 0) == ' ' || kj_scan_peek(scanner, 0) == '\t')
        scanner->at++;
    if (kj_scan_text(scanner, "#") || kj_scan_text(scanner, "//"))
        while (!kj_scan_done(scanner) && kj_scan_peek(scanner, 0) != '\n')
            scanner->at++;
}

bool kj_scan_lines(kj_scanner *scanner)
{
    bool found = false;
    for (kj_scan_spaces(scanner); kj_scan_text(scanner, "\n"); kj_scan_spaces(scanner))
        found = true;
    return found;
}

bool kj_scan_integer(kj_scanner *scanner, uint64_t *value)
{
    size_t start = scanner->at;
    for (*value = 0; kj_scan_sees_digit(scanner, 0); scanner->at++)
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, kj_scan_peek(scanner, 0) - '0', value))
            *value = UINT64_MAX;
    return scanner->at > start;
}

static size_t after_digits(const kj_scanner *scanner, size_t ahead)
{
    while (kj_scan_sees_digit(scanner, ahead))
        ahead++;
    return ahead;
}

bool kj_scan_number(kj_scanner *scanner, double *value)
{
    if (!kj_scan_sees_digit(scanner, kj_scan_peek(scanner, 0) == '.'))
        return false;
    size_t length = after_digits(scanner, 0);
    if (kj_scan_peek(scanner, length) == '.')
        length = after_digits(scanner, length + 1);
    if ((kj_scan_peek(scanner, length) | 0x20) == 'e') {
        unsigned char sign = kj_scan_peek(scanner, length + 1);
        size_t exponent = length + 1 + (sign == '+' || sign == '-');
        if (kj_scan_sees_digit(scanner, exponent))
            length = after_digits(scanner, exponent);
    }
    if (length > MAX_NUMBER_BYTES)
        return false;
    char digits[MAX_NUMBER_BYTES + 1];
    memcpy(digits, scanner->source->text + scanner->at, length);
    digits[length] = '\0';
    *value = kj_parse_number(digits, NULL);
    scanner->at += length;
    return true;
}

kj_status kj_scan_refuse_strays(const kj_source *source, kj_error **error)
{
    if (!memchr(source->text, KJ_STRAY[0], source->length))
        return KJ_OK;
    bool quoted = false;
    for (kj_scanner in = {source, 0, error}; !kj_scan_done(&in); in.at++) {
        if (!quoted)
            kj_scan_spaces(&in);
        size_t offset = in.at;
        if (kj_scan_text(&in, KJ_STRAY))
            return kj_fail_at(error, KJ_INVALID, source, offset, KJ_STRAY_MESSAGE);
        quoted ^= kj_scan_peek(&in, 0) == '"';
    }
    return KJ_OK;
}

void kj_scan_set_error(const kj_scanner *scanner, const char *what)
{
    kj_error **error = scanner->error;
    unsigned char first = kj_scan_peek(scanner, 0);
    size_t length = 0;
    while (length < MAX_QUOTED_BYTES && kj_scan_peek(scanner, length) > ' ' &&
           kj_scan_peek(scanner, length) != 0x7F)
        length++;
    while (length && (kj_scan_peek(scanner, length) & 0xC0) == 0x80)
        length--;
    if (kj_scan_done(scanner) || first == '\n')
        kj_error_set(error, KJ_INVALID, "expected %s, but the %s ends", what, first ? "line" : "text");
    else if (length)
        kj_error_set(error, KJ_INVALID, "expected %s, but found '%.*s'", what, (int)length,
                     scanner->source->text + scanner->at);
    else if (first == ' ')
        kj_error_set(error, KJ_INVALID, "expected %s, but found a space", what);
    else
        kj_error_set(error, KJ_INVALID, "expected %s, but found the byte 0x%02X", what, first);
    kj_error_place(error, scanner->source, scanner->at);
}
