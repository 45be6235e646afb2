/* Failure, memory, signals and time. Unlike the library, the command ends at its first error. */
#ifndef CLI_PROCESS_H
#define CLI_PROCESS_H

#include <stdbool.h>
#include <stddef.h>

#include "ketjit.h"

#define PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* Valid UTF-8, followed by a NUL. */
typedef struct source {
    const char *name, *text;
} source;

/* Each prints a message, removes any unfinished output and exits. A status is also the exit status. */
_Noreturn void fail(kj_status status, const char *format, ...) PRINTF(2);
_Noreturn void fail_at(const source *in, const char *place, const char *format, ...) PRINTF(3);
_Noreturn void fail_with(kj_error *error);

int exit_status(kj_status status);

/* For calls of the library, which the caller writes with `&error` as their last argument. */
#define MUST(call) \
    do { \
        kj_error *error = NULL; \
        if ((call) != KJ_OK) \
            fail_with(error); \
    } while (0)

/* For a child process: a failure's message goes to `message`, and the parent's output is left alone. */
void divert_failures(char *message, size_t bytes);
/* A file to remove if the process ends early, and the reverse. There may be two. The path is borrowed. */
void remove_on_failure(const char *path);
void keep_on_failure(const char *path);
void handle_signals(void);

/* None of the next three returns NULL. The command does one job and ends, so what the first two give is in
 * an arena, which main releases. Do not use them once for each row or line of an input. */
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull)); /* zeroed */
char *formatted(const char *format, ...) PRINTF(1) __attribute__((returns_nonnull));
/* For what grows, or is large and short-lived. The caller frees it. */
void *reallocate(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
void release_arena(void);

double seconds_now(void);

/* A line on a terminal's stderr, which the next one replaces. Elsewhere these do nothing. */
void show_status(const char *format, ...) PRINTF(1);
void clear_status(void);

#endif
