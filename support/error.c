#include "support/error.h"

/* A longer line is shown in part: this many bytes on each side of the fault. */
enum { EXCERPT_BYTES = 80 };

struct kj_error {
    kj_status status;
    uint32_t line, column;
    bool shared; /* not on the heap */
    const char *message;
};

/* Reporting that memory ran out must need none. */
static kj_error out_of_memory = {.status = KJ_TOO_LARGE, .shared = true, .message = "out of memory"};

void kj_error_set_out_of_memory(kj_error **error)
{
    if (error)
        *error = &out_of_memory;
}

bool kj_error_is_out_of_memory(const kj_error *error)
{
    return error == &out_of_memory;
}

static void store(kj_error **error, kj_error details, kj_text *message)
{
    details.message = message->bytes.items;
    *error = message->failed ? NULL : kj_duplicate(&details, sizeof details);
    if (!*error) {
        kj_text_release(message);
        kj_error_set_out_of_memory(error);
    }
}

void kj_error_set(kj_error **error, kj_status status, const char *format, ...)
{
    if (!error)
        return;
    kj_text message = {0};
    va_list arguments;
    va_start(arguments, format);
    kj_text_format_list(&message, format, arguments);
    va_end(arguments);
    store(error, (kj_error){.status = status}, &message);
}

void kj_error_copy(kj_error **error, const kj_error *original)
{
    if (!error)
        return;
    kj_text message = {0};
    kj_text_format(&message, "%s", original->message);
    store(error, (kj_error){.status = original->status, .line = original->line, .column = original->column},
          &message);
}

static bool continues_character(char byte)
{
    return ((unsigned char)byte & 0xC0) == 0x80;
}

static void append_excerpt(kj_text *message, const kj_source *source, size_t line_start, size_t offset)
{
    const char *text = source->text;
    size_t first = offset - line_start > EXCERPT_BYTES ? offset - EXCERPT_BYTES : line_start;
    while (first < offset && continues_character(text[first]))
        first++;
    size_t last = offset;
    while (last < source->length && text[last] != '\n' && last - offset < EXCERPT_BYTES)
        last++;
    while (last > offset && last < source->length && continues_character(text[last]))
        last--;

    kj_text_format(message, "\n  %s", first > line_start ? "..." : "");
    /* Control characters would drive the reader's terminal. */
    for (size_t i = first; i < last; i++)
        kj_text_append(message, (unsigned char)text[i] < ' ' || text[i] == 0x7F ? " " : &text[i], 1);
    kj_text_format(message, "%s\n  %s", last < source->length && text[last] != '\n' ? "..." : "",
                   first > line_start ? "   " : "");
    for (size_t i = first; i < offset; i++)
        if (!continues_character(text[i]))
            kj_text_append(message, " ", 1);
    kj_text_append(message, "^", 1);
}

void kj_error_place(kj_error **error, const kj_source *source, size_t offset)
{
    if (!error || (*error)->shared)
        return;
    if (offset > source->length)
        offset = source->length;
    kj_error placed = {.status = (*error)->status, .line = 1, .column = 1};
    size_t line_start = 0;
    for (size_t i = 0; i < offset; i++) {
        char byte = source->text[i];
        if (byte == '\n') {
            placed.line++;
            placed.column = 1;
            line_start = i + 1;
        } else if (!continues_character(byte)) {
            placed.column++;
        }
    }
    kj_text message = {0};
    kj_text_format(&message, "%s:%u:%u: %s", source->name, placed.line, placed.column, (*error)->message);
    append_excerpt(&message, source, line_start, offset);
    kj_error_free(*error);
    store(error, placed, &message);
}

kj_status kj_error_status(const kj_error *error)
{
    return error->status;
}

const char *kj_error_message(const kj_error *error)
{
    return error->message;
}

uint32_t kj_error_line(const kj_error *error)
{
    return error->line;
}

uint32_t kj_error_column(const kj_error *error)
{
    return error->column;
}

void kj_error_free(kj_error *error)
{
    if (!error || error->shared)
        return;
    kj_free((void *)error->message);
    kj_free(error);
}

kj_status kj_explain(kj_status status, kj_error **error)
{
    switch (status) {
    case KJ_OK: return KJ_OK;
    case KJ_TOO_LARGE: return kj_out_of_memory(error);
    case KJ_CANCELLED: return kj_fail(error, status, "cancelled");
    default:
        return kj_fail(error, status,
                       "an angle is NaN or infinite at these parameters: look for a division by zero, or a "
                       "log, sqrt, asin, acos or power outside its domain");
    }
}
