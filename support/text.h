/* Text under construction, and numbers as text whatever the host's locale. */
#ifndef KJ_SUPPORT_TEXT_H
#define KJ_SUPPORT_TEXT_H

#include <stdarg.h>
#include <string.h>

#include "ketjit.h"
#include "support/array.h"

#define KJ_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* A zeroed one is empty. Writers do not check each append: `failed` records that memory ran out. */
struct kj_text {
    KJ_ARRAY(char) bytes; /* followed by a NUL, once anything is appended */
    bool failed;
};

void kj_text_append(kj_text *text, const char *data, size_t length);

static inline void kj_text_put(kj_text *text, const char *string)
{
    kj_text_append(text, string, strlen(string));
}

void kj_text_format(kj_text *text, const char *format, ...) KJ_PRINTF(2);
void kj_text_format_list(kj_text *text, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));
/* With enough digits to read back exactly, and no more than 15 where those suffice. */
void kj_text_number(kj_text *text, double value);
/* As in "256 EiB" or "1.5 GiB". */
void kj_text_size(kj_text *text, double bytes);
/* As in "2 states of 30 qubits need 32 GiB". `share` is the bytes for each amplitude, over all the copies. */
void kj_text_need(kj_text *text, double copies, uint32_t qubits, double share);
void kj_text_release(kj_text *text);
/* Moves the text to a handle for the caller of the API, or reports its failure. Releases it either way. */
kj_status kj_text_finish(kj_text *text, kj_text **handle, kj_error **error);

/* strtod, with a point as the decimal separator. */
double kj_parse_number(const char *digits, char **end);

#endif
