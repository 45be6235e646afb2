#include "support/text.h"

#include <locale.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/error.h"

static locale_t plain_locale;

static void make_plain_locale(void)
{
    plain_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

/* Returns the thread's locale, for uselocale to restore. */
static locale_t use_plain_locale(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_plain_locale);
    return uselocale(plain_locale);
}

static bool reserve(kj_text *text, size_t length)
{
    text->failed = text->failed || !KJ_RESERVE(text->bytes, length + 1);
    return !text->failed;
}

void kj_text_append(kj_text *text, const char *data, size_t length)
{
    if (reserve(text, length) && KJ_APPEND(text->bytes, data, length))
        text->bytes.items[text->bytes.count] = '\0';
}

void kj_text_format_list(kj_text *text, const char *format, va_list arguments)
{
    char brief[256];
    va_list again;
    va_copy(again, arguments);
    locale_t host = use_plain_locale();
    int length = vsnprintf(brief, sizeof brief, format, arguments);
    if (length < 0)
        text->failed = true;
    else if ((size_t)length < sizeof brief)
        kj_text_append(text, brief, (size_t)length);
    else if (reserve(text, (size_t)length))
        text->bytes.count +=
            (size_t)vsnprintf(text->bytes.items + text->bytes.count, (size_t)length + 1, format, again);
    uselocale(host);
    va_end(again);
}

void kj_text_format(kj_text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    kj_text_format_list(text, format, arguments);
    va_end(arguments);
}

void kj_text_number(kj_text *text, double value)
{
    size_t start = text->bytes.count;
    for (int digits = 15; digits <= 17; digits++) {
        text->bytes.count = start;
        kj_text_format(text, "%.*g", digits, value);
        if (text->failed || kj_parse_number(text->bytes.items + start, NULL) == value)
            return;
    }
}

void kj_text_size(kj_text *text, double bytes)
{
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB", "ZiB", "YiB"};
    size_t unit = 0;
    for (; bytes >= 1024 && unit + 1 < KJ_LENGTH(units); unit++)
        bytes /= 1024;
    kj_text_format(text, bytes < 10 ? "%.2g %s" : "%.0f %s", bytes, units[unit]);
}

void kj_text_need(kj_text *text, double copies, uint32_t qubits, double share)
{
    double bytes = ldexp(share, (int)qubits);
    if (copies > 1)
        kj_text_format(text, "%.0f states of ", copies);
    kj_text_format(text, "%u qubits need ", qubits);
    if (bytes < 0x1p80)
        kj_text_size(text, bytes);
    else
        kj_text_format(text, "2^%.0f bytes", qubits + log2(share));
}

void kj_text_release(kj_text *text)
{
    kj_free(text->bytes.items);
    *text = (kj_text){0};
}

kj_status kj_text_finish(kj_text *text, kj_text **handle, kj_error **error)
{
    *handle = text->failed ? NULL : kj_duplicate(text, sizeof *text);
    if (!*handle) {
        kj_text_release(text);
        return kj_out_of_memory(error);
    }
    *text = (kj_text){0};
    return KJ_OK;
}

double kj_parse_number(const char *digits, char **end)
{
    locale_t host = use_plain_locale();
    double value = strtod(digits, end);
    uselocale(host);
    return value;
}

const char *kj_text_data(const kj_text *text)
{
    return text->bytes.items ? text->bytes.items : "";
}

uint64_t kj_text_length(const kj_text *text)
{
    return text->bytes.count;
}

void kj_text_free(kj_text *text)
{
    if (text)
        kj_text_release(text);
    kj_free(text);
}
