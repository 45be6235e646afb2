#include "support/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CHUNK_BYTES = 1 << 16 };

static kj_status cannot_read(const char *path, int cause, kj_error **error)
{
    return kj_fail(error, KJ_INVALID, "cannot read '%s': %s", path, strerror(cause));
}

static kj_status too_long(const char *path, kj_error **error)
{
    return kj_fail(error, KJ_TOO_LARGE, "cannot read '%s': a file must be smaller than 2 GiB", path);
}

static kj_status read_all(int file, const char *path, kj_text *text, kj_error **error)
{
    struct stat details;
    size_t expected = fstat(file, &details) == 0 && S_ISREG(details.st_mode) ? (size_t)details.st_size : 0;
    if (expected > KJ_MAX_FILE_BYTES)
        return too_long(path, error);
    if (!KJ_RESERVE(text->bytes, expected + CHUNK_BYTES))
        return kj_out_of_memory(error);
    while (text->bytes.count <= KJ_MAX_FILE_BYTES) {
        if (!KJ_RESERVE(text->bytes, 2))
            return kj_out_of_memory(error);
        char *end = text->bytes.items + text->bytes.count;
        ssize_t got = read(file, end, text->bytes.capacity - text->bytes.count - 1);
        if (got == 0) {
            *end = '\0';
            return KJ_OK;
        }
        if (got > 0)
            text->bytes.count += (size_t)got;
        else if (errno != EINTR)
            return cannot_read(path, errno, error);
    }
    return too_long(path, error);
}

kj_status kj_read_file(const char *path, kj_text *bytes, kj_error **error)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return cannot_read(path, errno, error);
    kj_status status = read_all(file, path, bytes, error);
    close(file);
    if (status != KJ_OK)
        kj_text_release(bytes);
    return status;
}
