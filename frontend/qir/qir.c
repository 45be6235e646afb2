#include "frontend/qir/qir.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "ir/text.h"
#include "support/bits.h"
#include "support/scanner.h"

bool kj_qir_is_bitcode(const char *bytes, size_t length)
{
    return length >= 4 && (memcmp(bytes, "BC\xC0\xDE", 4) == 0 || memcmp(bytes, "\xDE\xC0\x17\x0B", 4) == 0);
}

bool kj_qir_detect(const kj_source *source)
{
    static const char *const starts[] = {";", "%", "source_filename", "target ", "define ", "declare "};
    const char *ending = strrchr(source->name, '.');
    kj_scanner in = {.source = source};
    kj_scan_lines(&in);
    for (size_t i = 0; i < KJ_LENGTH(starts); i++)
        if (kj_scan_text(&in, starts[i]))
            return true;
    /* A global, or else an annotation of OpenQASM. */
    return (kj_scan_text(&in, "@") && memmem(source->text, source->length, "\ndefine ", 8)) ||
           (ending && strcmp(ending, ".ll") == 0);
}

typedef struct helper_process {
    pid_t id;
    int input, pipe[2];
    time_t deadline;
    bool is_late;
} helper_process;

static time_t seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec;
}

/* Moves a descriptor above the standard three, which the host may have closed. */
static int raised(int file)
{
    int copy = fcntl(file, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(file);
    return copy;
}

/* Returns an errno value. */
static int start(helper_process *p, const char *helper, const kj_source *source)
{
    p->input = memfd_create("qir", MFD_CLOEXEC);
    if (p->input < 0 || pipe2(p->pipe, O_CLOEXEC) != 0)
        return errno;
    p->input = raised(p->input);
    if (p->input < 0)
        return errno;
    p->pipe[1] = raised(p->pipe[1]);
    if (p->pipe[1] < 0)
        return errno;
    for (size_t done = 0; done < source->length;) {
        ssize_t count = pwrite(p->input, source->text + done, source->length - done, (off_t)done);
        if (count < 0)
            return errno;
        done += (size_t)count;
    }
    posix_spawn_file_actions_t files;
    int failure = posix_spawn_file_actions_init(&files);
    if (failure)
        return failure;
    failure = posix_spawn_file_actions_adddup2(&files, p->input, STDIN_FILENO);
    failure = failure ? failure : posix_spawn_file_actions_adddup2(&files, p->pipe[1], STDOUT_FILENO);
    failure =
        failure ? failure : posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    failure = failure ? failure
                      : posix_spawn(&p->id, helper, &files, NULL, (char *[]){(char *)helper, NULL}, environ);
    posix_spawn_file_actions_destroy(&files);
    return failure;
}

/* False if the helper died or is late. The end of its output and its exit status say nothing: a fork of the
 * host's may hold the pipe open, and the host may reap its children itself. */
static bool receive(helper_process *p, void *buffer, size_t length)
{
    for (size_t done = 0; done < length;) {
        p->is_late = seconds_now() > p->deadline || !kj_may_go_on();
        if (p->is_late)
            return false;
        if (poll(&(struct pollfd){p->pipe[0], POLLIN, 0}, 1, 50) <= 0)
            continue;
        ssize_t count = read(p->pipe[0], (char *)buffer + done, length - done);
        if (count == 0 || (count < 0 && errno != EINTR))
            return false;
        done += (size_t)KJ_MAX(count, 0);
    }
    return true;
}

static void stop(const helper_process *p)
{
    close(p->input);
    close(p->pipe[0]);
    if (p->id && p->is_late && waitpid(p->id, NULL, WNOHANG) == 0)
        kill(p->id, SIGKILL);
    while (p->id && waitpid(p->id, NULL, 0) < 0 && errno == EINTR)
        continue;
}

static size_t offset_of(const kj_source *source, kj_qir_answer answer)
{
    size_t at = 0;
    for (uint32_t line = 1; line < answer.line && at < source->length; at++)
        line += source->text[at] == '\n';
    return KJ_MIN(at + answer.column - 1, source->length);
}

static kj_status take_answer(helper_process *p, const kj_source *source, kj_ir *ir, kj_error **error)
{
    kj_qir_answer answer;
    bool answered = receive(p, &answer, sizeof answer);
    char *text = answered ? kj_allocate((size_t)answer.length + 1, 1) : NULL;
    if (answered && !text)
        return kj_out_of_memory(error);
    kj_status status;
    if (!answered || !receive(p, text, answer.length))
        status =
            p->is_late
                ? kj_fail(error, KJ_TOO_LARGE, "%s: reading this QIR took more than %" PRIu64 " s",
                          source->name, kj_qir_seconds(source->length))
                : kj_fail(error, KJ_INVALID,
                          "%s: LLVM's reader stopped: the QIR is damaged, or needs more than %" PRIu64 " MiB",
                          source->name, kj_qir_bytes(source->length) >> 20);
    else if (answer.status == KJ_OK)
        status = kj_ir_parse(&(kj_source){source->name, text, answer.length}, ir, error);
    else if (answer.line)
        status = kj_fail_at(error, answer.status, source, offset_of(source, answer), "%s", text);
    else
        status = kj_fail(error, answer.status, "%s: %s", source->name, text);
    kj_free(text);
    return status;
}

kj_status kj_qir_parse(const kj_source *source, const char *helper, kj_ir *ir, kj_error **error)
{
    helper_process p = {.input = -1, .pipe = {-1, -1}};
    int failure = start(&p, helper, source);
    close(p.pipe[1]);
    p.id = failure ? 0 : p.id;
    p.deadline = seconds_now() + (time_t)kj_qir_seconds(source->length);
    kj_status status = failure ? kj_fail(error, KJ_FAILED, "%s cannot start: %s", helper, strerror(failure))
                               : take_answer(&p, source, ir, error);
    stop(&p);
    return status;
}
