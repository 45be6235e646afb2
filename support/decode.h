/* Text as editors and shells save it. */
#ifndef KJ_SUPPORT_DECODE_H
#define KJ_SUPPORT_DECODE_H

#include "support/error.h"

/* U+FFFD, which stands for a byte that is not UTF-8. A reader passes over it in a comment, and anywhere else
 * fails with the message. */
#define KJ_STRAY "\xEF\xBF\xBD"
#define KJ_STRAY_MESSAGE "a byte here is not UTF-8; save the file as UTF-8"

/* Fills the zeroed `utf8` with valid UTF-8 followed by a NUL, or leaves it empty on failure.
 *
 * The bytes are UTF-8, unless a byte-order mark names UTF-16 or UTF-32. Each stray byte becomes KJ_STRAY,
 * every line end \n and every kind of space a plain one, and invisible marks are dropped. A NUL, and broken
 * UTF-16 or UTF-32, are refused at their place in the text called `name`. */
kj_status kj_decode(const char *bytes, size_t length, const char *name, kj_text *utf8, kj_error **error);

/* The character that starts `text`. Returns its length in bytes, or 0 if it is not valid UTF-8. */
size_t kj_utf8_character(const char *text, size_t length, uint32_t *character);

#endif
