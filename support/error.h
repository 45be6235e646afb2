/* Making errors. Each function stores one in *error (unless `error` is NULL) and yields its status, so that
 * a failure is one line: `return kj_fail(error, KJ_INVALID, "...")`. */
#ifndef KJ_SUPPORT_ERROR_H
#define KJ_SUPPORT_ERROR_H

#include "ketjit.h"
#include "support/text.h"

/* Returns from the function if a call fails. Only for functions with nothing to release. */
#define KJ_TRY(call) \
    do { \
        kj_status tried = (call); \
        if (tried != KJ_OK) \
            return tried; \
    } while (0)

/* Text that is being read, as kj_decode leaves it: UTF-8, with \n for every line end. */
typedef struct kj_source {
    const char *name;
    const char *text;
    size_t length;
} kj_source;

/* These are macros so that compilers and analysers see that the result is not KJ_OK. */
#define kj_fail(error, status, ...) (kj_error_set(error, status, __VA_ARGS__), (kj_status)(status))
/* For a fault at byte `offset` of a source. */
#define kj_fail_at(error, status, source, offset, ...) \
    (kj_error_set(error, status, __VA_ARGS__), kj_error_place(error, source, offset), (kj_status)(status))
#define kj_out_of_memory(error) (kj_error_set_out_of_memory(error), (kj_status)KJ_TOO_LARGE)

/* Makes the error for a bare status from execute/, which makes none itself, and returns the status. */
kj_status kj_explain(kj_status status, kj_error **error);

void kj_error_set(kj_error **error, kj_status status, const char *format, ...) KJ_PRINTF(3);
void kj_error_set_out_of_memory(kj_error **error);
bool kj_error_is_out_of_memory(const kj_error *error);
void kj_error_copy(kj_error **error, const kj_error *original);
/* Puts "NAME:LINE:COLUMN: " before the message in *error, and the line and a caret after it. */
void kj_error_place(kj_error **error, const kj_source *source, size_t offset);

#endif
