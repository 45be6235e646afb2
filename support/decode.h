/* Text as editors and shells save it. */
#ifndef KJ_SUPPORT_DECODE_H
#define KJ_SUPPORT_DECODE_H

#include "support/error.h"

/* Fills the zeroed `utf8` with valid UTF-8 followed by a NUL, or leaves it empty on failure.
 *
 * Reads UTF-8, UTF-16 and UTF-32, with or without a byte-order mark, and takes a byte that is not UTF-8 for
 * Windows-1252, which extends Latin-1. Every line end becomes \n, every kind of space becomes a plain one,
 * and invisible marks are dropped. A NUL is refused as binary data, at its place in the text called `name`.
 */
kj_status kj_decode(const char *bytes, size_t length, const char *name, kj_text *utf8, kj_error **error);

/* The character that starts `text`. Returns its length in bytes, or 0 if it is not valid UTF-8. */
size_t kj_utf8_character(const char *text, size_t length, uint32_t *character);

#endif
