/* A cursor over decoded text, for the small line-based formats. The text need not end in a NUL.
 * A function that looks for something moves past it if it is at the cursor, and else does not move. */
#ifndef KJ_SUPPORT_SCANNER_H
#define KJ_SUPPORT_SCANNER_H

#include "support/error.h"

typedef struct kj_scanner {
    const kj_source *source;
    size_t at;
    kj_error **error; /* where a failure is stored */
} kj_scanner;

static inline bool kj_scan_done(const kj_scanner *scanner)
{
    return scanner->at >= scanner->source->length;
}

/* The byte `ahead` of the cursor, or 0 past the end. */
static inline unsigned char kj_scan_peek(const kj_scanner *scanner, size_t ahead)
{
    size_t at = scanner->at + ahead;
    return at < scanner->source->length ? (unsigned char)scanner->source->text[at] : 0;
}

static inline bool kj_scan_sees_digit(const kj_scanner *scanner, size_t ahead)
{
    return kj_scan_peek(scanner, ahead) >= '0' && kj_scan_peek(scanner, ahead) <= '9';
}

static inline bool kj_scan_text(kj_scanner *scanner, const char *text)
{
    size_t length = 0;
    for (; text[length]; length++)
        if (kj_scan_peek(scanner, length) != (unsigned char)text[length])
            return false;
    scanner->at += length;
    return true;
}

/* Skips spaces and tabs, and a comment from # or // to the end of the line. */
void kj_scan_spaces(kj_scanner *scanner);

/* Skips spaces even if the text does not follow them. */
static inline bool kj_scan_accept(kj_scanner *scanner, const char *text)
{
    kj_scan_spaces(scanner);
    return kj_scan_text(scanner, text);
}

/* Skips line ends too, and says whether there was one. */
bool kj_scan_lines(kj_scanner *scanner);
/* Digits. A value that is too large becomes UINT64_MAX. */
bool kj_scan_integer(kj_scanner *scanner, uint64_t *value);
/* An unsigned decimal number such as 2, .5 or 1e-3. Its value may be infinite. */
bool kj_scan_number(kj_scanner *scanner, double *value);
/* Fails at the first byte that was not UTF-8, if it is outside a comment. */
kj_status kj_scan_refuse_strays(const kj_source *source, kj_error **error);
/* Stores the error "expected WHAT, but found ...", placed at the cursor. */
void kj_scan_set_error(const kj_scanner *scanner, const char *what);
#define kj_scan_expected(scanner, what) (kj_scan_set_error(scanner, what), (kj_status)KJ_INVALID)
#define kj_scan_fail(scanner, offset, ...) \
    kj_fail_at((scanner)->error, KJ_INVALID, (scanner)->source, offset, __VA_ARGS__)

/* Places the error of a call that failed at `offset`, and returns its status. */
static inline kj_status kj_scan_place(const kj_scanner *scanner, size_t offset, kj_status status)
{
    if (status != KJ_OK)
        kj_error_place(scanner->error, scanner->source, offset);
    return status;
}

#endif
