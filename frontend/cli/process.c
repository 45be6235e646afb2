#include "frontend/cli/process.h"

#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "frontend/cli/display.h"
#include "frontend/cli/ranks.h"

enum { EXIT_INTERRUPTED = 128 + SIGINT, CONTEXT_CHARACTERS = 50, STATUS_BYTES = 256 };

/* What precedes each allocation of the arena. */
typedef union arena_link {
    union arena_link *earlier;
    max_align_t alignment;
} arena_link;

static arena_link *arena;
static _Atomic(const char *) unfinished_paths[2];
static atomic_bool status_shown;
static char *diverted;
static size_t diverted_bytes;

static bool write_status(const char *text)
{
    return write(STDERR_FILENO, text, strlen(text)) > 0;
}

void clear_status(void)
{
    if (atomic_exchange(&status_shown, false))
        write_status("\r\033[K");
}

void show_status(const char *format, ...)
{
    const char *terminal = getenv("TERM");
    if (!is_first_rank() || !isatty(STDERR_FILENO) || (terminal && strcmp(terminal, "dumb") == 0))
        return;
    char text[STATUS_BYTES], line[STATUS_BYTES + 8];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    snprintf(line, sizeof line, "\r%s\033[K", text);
    status_shown = true;
    write_status(line);
}

/* Safe in a signal handler. */
static void tidy_up(void)
{
    clear_status();
    for (size_t i = 0; i < LENGTH(unfinished_paths); i++) {
        const char *path = unfinished_paths[i];
        if (path)
            unlink(path);
    }
}

int exit_status(kj_status status)
{
    return status == KJ_CANCELLED ? EXIT_INTERRUPTED : status > KJ_TOO_LARGE ? KJ_FAILED : status;
}

static _Noreturn void finish(kj_status status, const char *prefix, const char *message)
{
    tidy_up();
    if (diverted)
        snprintf(diverted, diverted_bytes, "%s", message);
    else if (has_ranks())
        status = leave_ranks(status, prefix, message);
    else
        fprintf(stderr, "%s%s\n", prefix, message);
    /* Not exit(): half a result in stdout's buffer must not follow the message. */
    _exit(exit_status(status));
}

static _Noreturn void out_of_memory(void)
{
    finish(KJ_TOO_LARGE, "ketjit: ", "out of memory");
}

__attribute__((format(printf, 1, 0))) static char *formatted_list(const char *format, va_list arguments)
{
    char *scratch;
    if (vasprintf(&scratch, format, arguments) < 0)
        out_of_memory();
    size_t length = strlen(scratch);
    char *text = memcpy(allocate(length + 1, 1), scratch, length);
    free(scratch);
    return text;
}

char *formatted(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = formatted_list(format, arguments);
    va_end(arguments);
    return text;
}

void fail(kj_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *message = formatted_list(format, arguments);
    va_end(arguments);
    finish(status, "ketjit: ", one_line(message, SIZE_MAX));
}

void fail_at(const source *in, const char *place, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *cause = formatted_list(format, arguments);
    va_end(arguments);

    size_t line = 1, column = 1, indent = 0;
    for (const char *at = in->text; at < place; at++) {
        line += *at == '\n';
        column = *at == '\n' ? 1 : column + starts_character(*at);
    }
    const char *first = place;
    while (indent < column - 1 && indent < CONTEXT_CHARACTERS)
        indent += starts_character(*--first);
    char *excerpt = formatted("%.*s", (int)strcspn(first, "\n"), first);
    finish(KJ_INVALID, "",
           formatted("%s:%zu:%zu: %s\n%s\n%*s^", in->name, line, column, one_line(cause, SIZE_MAX),
                     one_line(excerpt, 2 * CONTEXT_CHARACTERS), (int)indent, ""));
}

void fail_with(kj_error *error)
{
    kj_status status = kj_error_status(error);
    bool placed = kj_error_line(error) > 0;
    finish(placed && status == KJ_UNSUPPORTED ? KJ_INVALID : status,
           placed ? "" : "ketjit: ", kj_error_message(error));
}

void divert_failures(char *message, size_t bytes)
{
    diverted = message;
    diverted_bytes = bytes;
    unfinished_paths[0] = unfinished_paths[1] = NULL;
    status_shown = false;
}

void remove_on_failure(const char *path)
{
    unfinished_paths[unfinished_paths[0] != NULL] = path;
}

void keep_on_failure(const char *path)
{
    for (size_t i = 0; i < LENGTH(unfinished_paths); i++)
        if (unfinished_paths[i] == path)
            unfinished_paths[i] = NULL;
}

/* Ends at once, as parsing and compiling cannot be cancelled, and nothing else needs saving. */
static void on_signal(int number)
{
    tidy_up();
    if (number == SIGINT)
        _exit(EXIT_INTERRUPTED);
    raise(number);
}

void handle_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = (int)SA_RESETHAND}, before;
    for (size_t i = 0; i < LENGTH(numbers); i++)
        if (sigaction(numbers[i], NULL, &before) == 0 &&
            (numbers[i] == SIGINT || before.sa_handler != SIG_IGN))
            sigaction(numbers[i], &action, NULL);
    signal(SIGXFSZ, SIG_IGN); /* so that the write fails, and is reported */
}

void *allocate(size_t count, size_t size)
{
    bool fits = !size || count <= (SIZE_MAX - sizeof(arena_link)) / size;
    arena_link *link = fits ? calloc(1, sizeof *link + (count ? count : 1) * size) : NULL;
    if (!link)
        out_of_memory();
    link->earlier = arena;
    arena = link;
    return link + 1;
}

void release_arena(void)
{
    while (arena) {
        arena_link *link = arena;
        arena = link->earlier;
        free(link);
    }
}

void *reallocate(void *memory, size_t count, size_t size)
{
    void *moved = reallocarray(memory, count ? count : 1, size ? size : 1);
    if (!moved)
        out_of_memory();
    return moved;
}

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
