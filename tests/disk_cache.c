/* The disk cache under abuse. Each run is a process of its own, so that nothing is found in memory. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <math.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/agreement.h"

typedef enum trouble { NONE, DISK_FULL, READ_ONLY, KILLED, SIZE_LIMIT } trouble;
enum { WRONG = 255, PROCESSES = 8 };

static char folder[] = "cache-XXXXXX";
static trouble disk;
static int looks;

__attribute__((visibility("default"))) int access(const char *path, int mode)
{
    looks += strstr(path, ".kernel") != NULL;
    return (int)syscall(SYS_faccessat, AT_FDCWD, path, mode);
}

/* These two stand in for a disk that fails, which a test has no right to mount. */
__attribute__((visibility("default"))) ssize_t write(int file, const void *data, size_t bytes)
{
    bool is_code = bytes > 4 && memcmp(data, "\177ELF", 4) == 0;
    ssize_t written =
        syscall(SYS_write, file, data, is_code && (disk == DISK_FULL || disk == KILLED) ? bytes / 2 : bytes);
    if (is_code && disk == KILLED)
        raise(SIGKILL);
    return written;
}

__attribute__((visibility("default"))) int openat(int parent, const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    if (flags & O_CREAT && disk == READ_ONLY) {
        errno = EROFS;
        return -1;
    }
    return (int)syscall(SYS_openat, parent, path, flags, mode);
}

enum { QUBITS = 8 };

/* NULL if it fails. */
static kj_program *compile(const char *specialize, const char *precision)
{
    kj_circuit *circuit = NULL;
    kj_options *options = NULL;
    kj_program *program = NULL;
    bool ok = !kj_circuit_create(QUBITS, &circuit, NULL) && !kj_options_create(&options, NULL) &&
              !kj_options_set(options, "specialize", specialize, NULL) &&
              !kj_options_set(options, "precision", precision, NULL);
    for (uint32_t qubit = 0; ok && qubit < QUBITS; qubit++)
        ok = !kj_circuit_gate(circuit, qubit % 3 ? "rx" : "ry", &qubit, 1, &(double){1}, 1, NULL);
    if (ok)
        kj_compile(circuit, NULL, 0, options, &program, NULL);
    kj_options_free(options);
    kj_circuit_free(circuit);
    return program;
}

static bool is_right(const kj_program *program, double tolerance)
{
    double amplitude[2];
    return program && !kj_program_amplitudes(program, NULL, &(uint64_t){1}, 1, amplitude, 2, NULL) &&
           fabs(amplitude[0] - sin(0.5) * pow(cos(0.5), QUBITS - 1)) < tolerance;
}

static int statistic(const char *name)
{
    double value;
    return kj_statistic(name, &value, NULL) == KJ_OK ? (int)value : WRONG;
}

/* The child's status is the number of kernels that it compiled. */
static pid_t start_run(trouble which)
{
    pid_t child = fork();
    if (child)
        return child;
    disk = which;
    if (which == SIZE_LIMIT)
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){64, 64});
    _exit(is_right(compile("now", "double"), 1e-14) ? statistic("kernels_compiled") : WRONG);
}

static int finish_run(pid_t child)
{
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_msg(WIFEXITED(status) && WEXITSTATUS(status) != WRONG, "a run ended with status %#x", status);
    return WEXITSTATUS(status);
}

static int run(trouble which)
{
    return finish_run(start_run(which));
}

static glob_t list_files(void)
{
    char pattern[64];
    glob_t found = {0};
    snprintf(pattern, sizeof pattern, "%s/*", folder);
    glob(pattern, 0, NULL, &found);
    return found;
}

static size_t count_files(void)
{
    glob_t found = list_files();
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static void make_folder(void)
{
    ck_assert_ptr_nonnull(mkdtemp(folder));
    ck_assert_int_eq(setenv("KETJIT_CACHE_DIR", folder, 1), 0);
}

static void remove_folder(void)
{
    ASSERT_OK(kj_cache_clear(&error));
    ck_assert_int_eq(rmdir(folder), 0);
}

START_TEST(a_second_process_compiles_nothing)
{
    int first = run(NONE);
    ck_assert_int_gt(first, 1);
    ck_assert_int_eq(run(NONE), 0);
    kj_text *name;
    uint64_t entries, bytes, limit;
    ASSERT_OK(kj_cache_info(&name, &entries, &bytes, &limit, &error));
    ck_assert_str_eq(kj_text_data(name), folder);
    ck_assert_uint_eq(entries, (uint64_t)first);
    kj_text_free(name);
}
END_TEST

/* The cache is empty; has this plan's kernels; or has only those of the other precision. */
START_TEST(auto_looks_on_disk_only_in_the_third_call)
{
    int stored = _i ? run(NONE) : 0;
    kj_program *program = compile("auto", _i == 2 ? "single" : "double");
    for (int call = 1, looks_before = 0; call <= 100; call++, looks_before = looks) {
        ck_assert(is_right(program, _i == 2 ? 1e-6 : 1e-14));
        ck_assert_int_eq(looks > looks_before, _i && call == 3);
        ck_assert_int_eq(statistic("kernels_loaded"), _i == 1 && call >= 3 ? stored : 0);
    }
    ck_assert_int_eq(statistic("kernels_compiled"), 0);
    kj_program_free(program);
}
END_TEST

START_TEST(a_damaged_entry_is_a_miss_and_is_replaced)
{
    run(NONE);
    glob_t found = list_files();
    const char *path = found.gl_pathv[0];
    struct stat details;
    ck_assert_int_eq(stat(path, &details), 0);
    if (_i < 3) {
        ck_assert_int_eq(truncate(path, _i == 0   ? 0
                                        : _i == 1 ? details.st_size - 1
                                                  : details.st_size + 1),
                         0);
    } else if (_i < 6) {
        int file = open(path, O_RDWR);
        off_t place = _i == 3 ? 0 : _i == 4 ? 20 : details.st_size / 4;
        unsigned char byte;
        ck_assert_int_eq(pread(file, &byte, 1, place), 1);
        ck_assert_int_eq(pwrite(file, &(unsigned char){byte ^ 4}, 1, place), 1);
        close(file);
    } else if (_i == 6) {
        /* An entry for another processor or version is a sound one with another key. */
        ck_assert_int_eq(unlink(path), 0);
        ck_assert_int_eq(link(found.gl_pathv[1], path), 0);
    } else if (_i == 7) {
        ck_assert_int_eq(unlink(path), 0);
        ck_assert_int_eq(mkfifo(path, S_IRWXU), 0);
    } else {
        ck_assert_int_eq(chmod(path, S_IRWXU | S_IWOTH), 0);
    }
    ck_assert_int_eq(run(NONE), 1);
    ck_assert_int_eq(run(NONE), 0);
    globfree(&found);
}
END_TEST

START_TEST(a_disk_that_fails_leaves_nothing)
{
    static const trouble troubles[] = {DISK_FULL, READ_ONLY, SIZE_LIMIT};
    int compiled = run(troubles[_i]);
    ck_assert_uint_eq(count_files(), 0);
    ck_assert_int_eq(run(NONE), compiled);
    ck_assert_int_eq(run(troubles[_i]), 0);
}
END_TEST

START_TEST(a_killed_writer_does_no_harm)
{
    int status;
    ck_assert_int_gt(waitpid(start_run(KILLED), &status, 0), 0);
    ck_assert(WIFSIGNALED(status));
    ck_assert_uint_eq(count_files(), 1);
    int compiled = run(NONE);
    ck_assert_uint_eq(count_files(), (size_t)compiled + 1);
    ck_assert_int_eq(run(NONE), 0);
}
END_TEST

START_TEST(processes_share_the_cache)
{
    pid_t children[PROCESSES];
    for (int i = 0; i < PROCESSES; i++)
        children[i] = start_run(NONE);
    for (int i = 0; i < PROCESSES; i++)
        finish_run(children[i]);
    ck_assert_int_eq(run(NONE), 0);
}
END_TEST

START_TEST(no_code_comes_from_a_folder_that_others_can_write)
{
    int compiled = run(NONE);
    ck_assert_int_eq(chmod(folder, S_IRWXU | (_i ? S_IWOTH : S_IWGRP)), 0);
    ck_assert_int_eq(run(NONE), compiled);
    ck_assert_int_eq(chmod(folder, S_IRWXU), 0);
    ck_assert_int_eq(run(NONE), 0);
}
END_TEST

/* The old entries are sparse files, so the test fills no disk. */
START_TEST(the_oldest_entries_go_when_the_cache_is_full)
{
    enum { OLD = 40, OLD_BYTES = 1 << 19 };
    char path[128];
    for (int i = 0; i <= OLD; i++) {
        snprintf(path, sizeof path, i < OLD ? "%s/%032x.kernel" : "%s/notes-%d.txt", folder, i);
        int file = open(path, O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);
        ck_assert_int_ge(file, 0);
        ck_assert_int_eq(ftruncate(file, OLD_BYTES), 0);
        ck_assert_int_eq(futimens(file, (struct timespec[]){{1000 + i, 0}, {1000 + i, 0}}), 0);
        close(file);
    }
    run(NONE);
    ck_assert_int_eq(run(NONE), 0);
    kj_text *name;
    uint64_t entries, bytes, limit;
    ASSERT_OK(kj_cache_info(&name, &entries, &bytes, &limit, &error));
    ck_assert(bytes <= limit && bytes > limit / 2);
    kj_text_free(name);
    ASSERT_OK(kj_cache_clear(&error));
    ck_assert_msg(unlink(path) == 0, "a file that is not the cache's was removed");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, make_folder, remove_folder);
    tcase_add_test(tests, a_second_process_compiles_nothing);
    tcase_add_loop_test(tests, auto_looks_on_disk_only_in_the_third_call, 0, 3);
    tcase_add_loop_test(tests, a_damaged_entry_is_a_miss_and_is_replaced, 0, 9);
    tcase_add_loop_test(tests, a_disk_that_fails_leaves_nothing, 0, 3);
    tcase_add_test(tests, a_killed_writer_does_no_harm);
    tcase_add_test(tests, processes_share_the_cache);
    tcase_add_loop_test(tests, no_code_comes_from_a_folder_that_others_can_write, 0, 2);
    tcase_add_test(tests, the_oldest_entries_go_when_the_cache_is_full);
}
