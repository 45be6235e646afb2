#include "support/decode.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>

enum { BYTE_ORDER_MARK = 0xFEFF, LAST_CHARACTER = 0x10FFFF, END_OF_DOS_FILE = 0x1A };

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
    if (value < least[bytes] || value > LAST_CHARACTER || (value >= 0xD800 && value <= 0xDFFF))
        return 0;
    *character = value;
    return bytes;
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

/* Appends the text in the form that kj_decode promises. False if it stopped at a NUL. */
static bool append_plain(const char *next, const char *end, kj_text *text)
{
    while (!text->failed) {
        /* Most of any file needs no change, and is copied in one piece. */
        const char *run = next;
        while (next < end && ((signed char)*next >= ' ' || *next == '\n' || *next == '\t'))
            next++;
        kj_text_append(text, run, (size_t)(next - run));
        if (next == end || !*next)
            break;

        uint32_t character;
        size_t left = (size_t)(end - next), length = kj_utf8_character(next, left, &character);
        if (left >= 2 && memcmp(next, "\r\n", 2) == 0)
            length = 2;
        else if (left >= 3 && memcmp(next, "\r\r\n", 3) == 0) /* converted to CRLF twice */
            length = 3;
        if (!length)
            kj_text_append(text, KJ_STRAY, strlen(KJ_STRAY));
        else if (character == '\r' || character == 0x85 || character == 0x2028 || character == 0x2029)
            kj_text_append(text, "\n", 1);
        else if (is_space(character))
            kj_text_append(text, " ", 1);
        else if (!is_invisible(character) && (character != END_OF_DOS_FILE || left > 1))
            kj_text_append(text, next, length);
        next += length ? length : 1;
    }
    return next == end;
}

static const char *name_binary(const char *bytes, size_t length)
{
    if (length >= 4 && memcmp(bytes, "\x1F\x8B", 2) == 0)
        return "this is gzip data, not text; decompress it first";
    if (length >= 4 && memcmp(bytes, "PK\3\4", 4) == 0)
        return "this is a zip archive or an office document, not text; save it as plain text";
    if (length >= 6 && memcmp(bytes, "QISKIT", 6) == 0)
        return "this is a QPY file, not text; export the circuit with qiskit.qasm3.dump";
    return "this holds a NUL, so it is binary data, or UTF-16 with no byte-order mark; save text as UTF-8";
}

/* What a byte-order mark names, if that is not UTF-8. */
static const char *marked_encoding(const char *bytes, size_t length)
{
    if (length >= 4 && (memcmp(bytes, "\xFF\xFE\0\0", 4) == 0 || memcmp(bytes, "\0\0\xFE\xFF", 4) == 0))
        return "UTF-32";
    if (length >= 2 && (memcmp(bytes, "\xFF\xFE", 2) == 0 || memcmp(bytes, "\xFE\xFF", 2) == 0))
        return "UTF-16";
    return NULL;
}

/* Converts as much as is valid, and leaves the number of the other bytes in *length. */
static kj_status transcode(const char *encoding, const char *bytes, size_t *length, kj_text *utf8,
                           kj_error **error)
{
    size_t most = *length / 2 * 3, room = most;
    if (!KJ_RESERVE(utf8->bytes, room))
        return kj_out_of_memory(error);
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return kj_fail(error, KJ_FAILED, "cannot convert from %s: %s; save the file as UTF-8", encoding,
                       strerror(errno));
    char *in = (char *)bytes, *out = utf8->bytes.items;
    iconv(converter, &in, length, &out, &room);
    iconv_close(converter);
    utf8->bytes.count = most - room;
    return KJ_OK;
}

kj_status kj_decode(const char *bytes, size_t length, const char *name, kj_text *utf8, kj_error **error)
{
    const char *encoding = marked_encoding(bytes, length), *start = length ? bytes : "";
    size_t count = length, unread = 0;
    kj_text converted = {0};
    kj_status status = KJ_OK;
    if (encoding) {
        unread = length;
        status = transcode(encoding, bytes, &unread, &converted, error);
        start = converted.bytes.items ? converted.bytes.items : "";
        count = converted.bytes.items ? converted.bytes.count : 0;
    }
    utf8->failed = !KJ_RESERVE(utf8->bytes, count + 1);
    bool is_text = append_plain(start, start + count, utf8);
    kj_text_release(&converted);

    kj_source so_far = {name, utf8->bytes.items, utf8->bytes.count};
    if (status == KJ_OK && utf8->failed)
        status = kj_out_of_memory(error);
    else if (status == KJ_OK && !is_text)
        status = kj_fail_at(error, KJ_INVALID, &so_far, so_far.length, "%s", name_binary(bytes, length));
    else if (status == KJ_OK && unread)
        status =
            kj_fail_at(error, KJ_INVALID, &so_far, so_far.length,
                       "the %s text is damaged or cut short here; save the file again, as UTF-8", encoding);
    if (status != KJ_OK)
        kj_text_release(utf8);
    return status;
}
