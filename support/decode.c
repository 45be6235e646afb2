#include "support/decode.h"

#include <string.h>

enum { BYTE_ORDER_MARK = 0xFEFF, REPLACEMENT = 0xFFFD, LAST_CHARACTER = 0x10FFFF, END_OF_DOS_FILE = 0x1A };

typedef struct decoder {
    const unsigned char *next, *end;
    size_t unit; /* in bytes */
    bool big_endian;
} decoder;

static bool is_surrogate(uint32_t character)
{
    return character >= 0xD800 && character <= 0xDFFF;
}

size_t kj_utf8_character(const char *text, size_t length, uint32_t *character)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    uint32_t value = *character = (unsigned char)text[0];
    if (value < 0x80)
        return 1;
    size_t bytes = value >= 0xF0 ? 4 : value >= 0xE0 ? 3 : 2;
    if (value < 0xC0 || value >= 0xF8 || bytes > length)
        return 0;
    value &= 0x7FU >> bytes;
    for (size_t i = 1; i < bytes; i++) {
        if (((unsigned char)text[i] & 0xC0) != 0x80)
            return 0;
        value = value << 6 | ((unsigned char)text[i] & 0x3F);
    }
    if (value < least[bytes] || value > LAST_CHARACTER || is_surrogate(value))
        return 0;
    *character = value;
    return bytes;
}

static uint32_t peek_unit(const decoder *d)
{
    uint32_t value = 0;
    for (size_t i = 0; i < d->unit; i++)
        value = value << 8 | d->next[d->big_endian ? i : d->unit - 1 - i];
    return value;
}

static bool has_unit(const decoder *d)
{
    return (size_t)(d->end - d->next) >= d->unit;
}

/* Without a mark, wide text shows itself by the zeros that pad its first character, which is ASCII. */
static decoder detect(const unsigned char *bytes, size_t length)
{
    for (size_t unit = 4; unit > 1; unit /= 2) {
        for (int order = 0; order < 2 && length >= unit; order++) {
            decoder d = {bytes, bytes + length, unit, order};
            uint32_t first = peek_unit(&d);
            if (first == BYTE_ORDER_MARK || (first >= '\t' && first < 0x7F && length % unit == 0))
                return d;
        }
    }
    return (decoder){bytes, bytes + length, 1, false};
}

static uint32_t next_narrow(decoder *d)
{
    /* Where Windows-1252 differs from Latin-1. */
    static const uint16_t windows[32] = {0x20AC, 0xFFFD, 0x201A, 0x0192, 0x201E, 0x2026, 0x2020, 0x2021,
                                         0x02C6, 0x2030, 0x0160, 0x2039, 0x0152, 0xFFFD, 0x017D, 0xFFFD,
                                         0xFFFD, 0x2018, 0x2019, 0x201C, 0x201D, 0x2022, 0x2013, 0x2014,
                                         0x02DC, 0x2122, 0x0161, 0x203A, 0x0153, 0xFFFD, 0x017E, 0x0178};
    uint32_t character;
    size_t bytes = kj_utf8_character((const char *)d->next, (size_t)(d->end - d->next), &character);
    d->next += bytes ? bytes : 1;
    return !bytes && character < 0xA0 ? windows[character & 31] : character;
}

static uint32_t next_wide(decoder *d)
{
    uint32_t character = peek_unit(d);
    d->next += d->unit;
    if (d->unit == 2 && character >> 10 == 0x36 && has_unit(d) && peek_unit(d) >> 10 == 0x37) {
        character = 0x10000 + ((character & 0x3FF) << 10 | (peek_unit(d) & 0x3FF));
        d->next += d->unit;
    }
    return character > LAST_CHARACTER || is_surrogate(character) ? REPLACEMENT : character;
}

static bool is_space(uint32_t c)
{
    return c == 0xA0 || (c >= 0x2000 && c <= 0x200A) || c == 0x202F || c == 0x205F || c == 0x3000;
}

static bool is_invisible(uint32_t c)
{
    return c == BYTE_ORDER_MARK || c == 0xAD || (c >= 0x200B && c <= 0x200F) ||
           (c >= 0x202A && c <= 0x202E) || c == 0x2060;
}

static void append_character(kj_text *text, uint32_t character)
{
    size_t count = character < 0x80 ? 1 : character < 0x800 ? 2 : character < 0x10000 ? 3 : 4;
    char bytes[4];
    for (size_t i = count - 1; i > 0; i--, character >>= 6)
        bytes[i] = (char)(0x80 | (character & 0x3F));
    bytes[0] = (char)(count == 1 ? character : 0xFF00U >> count | character);
    kj_text_append(text, bytes, count);
}

/* Most of any file needs no change, and is copied in one piece. */
static void copy_plain_run(decoder *d, kj_text *text)
{
    const unsigned char *last = d->next;
    while (last < d->end && ((*last >= ' ' && *last < 0x80) || *last == '\n' || *last == '\t'))
        last++;
    kj_text_append(text, (const char *)d->next, (size_t)(last - d->next));
    d->next = last;
}

/* False at a NUL. */
static bool convert(decoder *d, kj_text *text)
{
    while (!text->failed) {
        if (d->unit == 1)
            copy_plain_run(d, text);
        if (!has_unit(d))
            break;
        uint32_t character = d->unit == 1 ? next_narrow(d) : next_wide(d);
        if (character == 0)
            return false;
        if (character == '\r') {
            /* A file that was converted to CRLF twice has two before each \n. */
            decoder ahead = *d;
            if (has_unit(&ahead) && peek_unit(&ahead) == '\r')
                ahead.next += ahead.unit;
            if (has_unit(&ahead) && peek_unit(&ahead) == '\n')
                d->next = ahead.next + ahead.unit;
        }
        if (character == '\r' || character == 0x85 || character == 0x2028 || character == 0x2029)
            character = '\n';
        if (!is_invisible(character) && (character != END_OF_DOS_FILE || has_unit(d)))
            append_character(text, is_space(character) ? ' ' : character);
    }
    return true;
}

static const char *name_binary(const char *bytes, size_t length)
{
    if (length >= 4 && memcmp(bytes, "\x1F\x8B", 2) == 0)
        return "this is gzip data, not text; decompress it first";
    if (length >= 4 && memcmp(bytes, "PK\3\4", 4) == 0)
        return "this is a zip archive or an office document, not text; save it as plain text";
    if (length >= 6 && memcmp(bytes, "QISKIT", 6) == 0)
        return "this is a QPY file, not text; export the circuit with qiskit.qasm3.dump";
    return "this is binary data, not text: it holds a NUL";
}

kj_status kj_decode(const char *bytes, size_t length, const char *name, kj_text *utf8, kj_error **error)
{
    decoder d = detect((const unsigned char *)(length ? bytes : ""), length);
    utf8->failed = !KJ_RESERVE(utf8->bytes, length / d.unit + 1);
    kj_text_append(utf8, "", 0);
    bool is_text = convert(&d, utf8);
    kj_source so_far = {name, utf8->bytes.items, utf8->bytes.count};
    kj_status status = KJ_OK;
    if (utf8->failed)
        status = kj_out_of_memory(error);
    else if (!is_text)
        status = kj_fail_at(error, KJ_INVALID, &so_far, so_far.length, "%s", name_binary(bytes, length));
    else if (d.next < d.end)
        status =
            kj_fail_at(error, KJ_INVALID, &so_far, so_far.length,
                       "the UTF-%zu text ends within a character; the file may be cut short", 8 * d.unit);
    if (status != KJ_OK)
        kj_text_release(utf8);
    return status;
}
