#include "frontend/cli/files.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "frontend/cli/ranks.h"

enum { CHUNK_BYTES = 1 << 16, MAX_PIPE_BYTES = INT32_MAX };

static _Noreturn void cannot_read(const char *name)
{
    fail(KJ_INVALID, "cannot read '%s': %s", name, strerror(errno));
}

static file_contents read_own_file(const char *path)
{
    static bool input_taken;
    bool is_input = strcmp(path, "-") == 0;
    if (is_input && input_taken)
        fail(KJ_INVALID, "standard input can stand for only one file");
    input_taken |= is_input;
    file_contents contents = {.name = is_input ? "<stdin>" : path};
    int file = is_input ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat details;
    if (file < 0 || fstat(file, &details) != 0)
        cannot_read(contents.name);
    size_t capacity = S_ISREG(details.st_mode) && details.st_size ? (size_t)details.st_size + 1 : CHUNK_BYTES;
    if (capacity / (size_t)sysconf(_SC_PAGESIZE) > (size_t)sysconf(_SC_PHYS_PAGES) / 2)
        fail(KJ_TOO_LARGE, "cannot read '%s': it would fill more than half of this machine's memory", path);
    contents.bytes = reallocate(NULL, capacity + 1, 1);
    for (ssize_t got; (got = read(file, contents.bytes + contents.length, capacity - contents.length));) {
        if (got < 0)
            cannot_read(contents.name);
        contents.length += (size_t)got;
        if (contents.length < capacity)
            continue;
        if (capacity > MAX_PIPE_BYTES)
            fail(KJ_TOO_LARGE, "cannot read '%s': a stream must be shorter than 2 GiB", contents.name);
        capacity *= 2;
        contents.bytes = reallocate(contents.bytes, capacity + 1, 1);
    }
    close(file);
    contents.bytes[contents.length] = '\0';
    return contents;
}

/* A launcher gives its standard input to the first rank alone. */
file_contents read_file(const char *path)
{
    if (strcmp(path, "-") != 0 || !has_ranks())
        return read_own_file(path);
    file_contents contents = is_first_rank() ? read_own_file(path) : (file_contents){.name = "<stdin>"};
    share_with_ranks(&contents.length, sizeof contents.length);
    contents.bytes = reallocate(contents.bytes, contents.length + 1, 1);
    share_with_ranks(contents.bytes, contents.length + 1);
    return contents;
}

static _Noreturn void cannot_write(kj_status status, const output_file *output)
{
    fail(status, "cannot write '%s': %s", output->name, strerror(errno));
}

static bool is_file(const char *path, const struct stat *file)
{
    struct stat other;
    return stat(path, &other) == 0 && other.st_dev == file->st_dev && other.st_ino == file->st_ino;
}

static void refuse_inputs(const arguments *given, const char *flag_name, const struct stat *file)
{
    const char *clash = NULL, *value = flag_value(given, "--params");
    if (value && is_file(value, file))
        clash = value;
    value = flag_value(given, "--baseline");
    if (value && is_file(value, file))
        clash = value;
    for (size_t cursor = 0; (value = next_flag_value(given, "--observable", &cursor));)
        if (value[0] == '@' && is_file(value + 1, file))
            clash = value + 1;
    for (size_t i = 0; i < given->operand_count; i++)
        if (is_file(given->operands[i], file))
            clash = given->operands[i];
    if (clash)
        fail(KJ_INVALID, "%s would overwrite the input '%s'", flag_name, clash);
}

void protect_includes(const arguments *given, const kj_circuit *circuit)
{
    static const char *const output_flags[] = {"-o",    "--state",     "--unitary",         "--report",
                                               "--csv", "--detectors", "--observables-out", NULL};
    for (const char *const *flag_name = output_flags; *flag_name; flag_name++) {
        const char *output = flag_value(given, *flag_name);
        struct stat file;
        if (!output || stat(output, &file) != 0)
            continue;
        for (const char *path = kj_circuit_includes(circuit); *path; path += strlen(path) + 1)
            if (is_file(path, &file))
                fail(KJ_INVALID, "%s would overwrite the input '%s'", *flag_name, path);
    }
}

static void open_temporary(output_file *output, mode_t mode)
{
    const char *slash = strrchr(output->destination, '/');
    int folder_length = slash ? (int)(slash + 1 - output->destination) : 0;
    output->temporary = formatted("%.*s.ketjit-XXXXXX", folder_length, output->destination);
    int file = mkostemp(output->temporary, O_CLOEXEC);
    if (file < 0)
        cannot_write(KJ_INVALID, output);
    remove_on_failure(output->temporary);
    fchmod(file, mode); /* some file systems have no modes */
    output->stream = fdopen(file, "wb");
}

output_file open_output(const arguments *given, const char *flag_name)
{
    output_file output = {.name = flag_value(given, flag_name)};
    struct stat details;
    if (!output.name)
        return output;
    if (!*output.name)
        fail(KJ_INVALID, "%s needs a file's name", flag_name);
    if (strcmp(output.name, "-") == 0 || strcmp(output.name, "/dev/stdout") == 0) {
        if (given->json)
            fail(KJ_INVALID, "%s and --json cannot both use standard output", flag_name);
        output.stream = stdout;
    } else if (!is_first_rank()) {
        output.stream = fopen("/dev/null", "wb");
    } else if (stat(output.name, &details) != 0) {
        mode_t mask = umask(0);
        umask(mask);
        output.destination = output.name;
        open_temporary(&output, 0666 & ~mask);
    } else if (S_ISREG(details.st_mode)) {
        refuse_inputs(given, flag_name, &details);
        output.destination = realpath(output.name, allocate(PATH_MAX, 1)); /* a link stays a link */
        if (output.destination && access(output.destination, W_OK) == 0)
            open_temporary(&output, details.st_mode & 0777);
    } else {
        output.stream = fopen(output.name, "wb");
    }
    if (!output.stream)
        cannot_write(KJ_INVALID, &output);
    return output;
}

void finish_output(const output_file *output)
{
    if (ferror(output->stream) || (output->stream == stdout ? fflush(stdout) : fclose(output->stream)) != 0 ||
        (output->temporary && rename(output->temporary, output->destination) != 0))
        cannot_write(KJ_FAILED, output);
    keep_on_failure(output->temporary);
}

/* A file that is yet to be made is known by its folder and its name. */
bool is_same_output(const output_file *a, const output_file *b)
{
    if (!a->temporary || !b->temporary)
        return a->stream && a->stream == b->stream;
    char *folder = formatted("%s", a->destination), *other = formatted("%s", b->destination);
    struct stat details;
    return strcmp(basename(folder), basename(other)) == 0 && stat(dirname(folder), &details) == 0 &&
           is_file(dirname(other), &details);
}
