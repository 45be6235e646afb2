/* An entry is a file named by its key: the key again, a checksum, then the data. It is written under another
 * name and renamed, so a reader sees all of it or none. */
#include "runtime/system/disk_cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "execute/progress.h"
#include "support/error.h"

#define SUFFIX ".kernel"

enum {
    LIMIT_BYTES = 1 << 24, /* some 8000 kernels, which a process can survey in 10 ms or so */
    MAX_ENTRY_BYTES = 1 << 22,
    NAME_BYTES = 96,
    STORES_PER_SURVEY = 256,
    TOUCH_SECONDS = 3600, /* an entry's age is its last use, to about this much */
};

typedef struct entry_header {
    kj_digest key, checksum;
} entry_header;

typedef struct cache_entry {
    char name[NAME_BYTES];
    uint64_t bytes;
    time_t used;
} cache_entry;

typedef struct cache_survey {
    KJ_ARRAY(cache_entry) entries;
    uint64_t bytes;
} cache_survey;

static char folder_path[PATH_MAX];

static void choose_folder(void)
{
    const char *chosen = secure_getenv("KETJIT_CACHE_DIR"), *base = secure_getenv("XDG_CACHE_HOME");
    const char *home = secure_getenv("HOME");
    int length = chosen                 ? snprintf(folder_path, PATH_MAX, "%s", chosen)
                 : base && *base == '/' ? snprintf(folder_path, PATH_MAX, "%s/ketjit", base)
                 : home && *home        ? snprintf(folder_path, PATH_MAX, "%s/.cache/ketjit", home)
                                        : 0;
    if (length >= PATH_MAX)
        *folder_path = '\0';
}

static const char *folder_name(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose_folder);
    return folder_path;
}

/* Code that someone else could have written is never run. */
static bool is_private(int descriptor, struct stat *details)
{
    return fstat(descriptor, details) == 0 && details->st_uid == geteuid() &&
           !(details->st_mode & (S_IWGRP | S_IWOTH));
}

static void make_folders(void)
{
    char path[PATH_MAX];
    memcpy(path, folder_name(), sizeof path);
    for (char *slash = path; *path && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
    mkdir(path, S_IRWXU);
}

/* A descriptor, or -1. */
static int open_folder(void)
{
    int folder = open(folder_name(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat details;
    if (folder < 0 || is_private(folder, &details))
        return folder;
    close(folder);
    return -1;
}

static void name_entry(kj_digest key, const char *ending, char name[NAME_BYTES])
{
    char hex[KJ_DIGEST_HEX_BYTES];
    kj_digest_hex(key, hex);
    snprintf(name, NAME_BYTES, "%s" SUFFIX "%s", hex, ending);
}

/* Only files that we named are ever counted or removed. That includes those of a writer that was killed. */
static bool is_entry(const char *name)
{
    size_t digits = KJ_DIGEST_HEX_BYTES - 1;
    return strspn(name, "0123456789abcdef") == digits &&
           strncmp(name + digits, SUFFIX, strlen(SUFFIX)) == 0 && strlen(name) < NAME_BYTES;
}

static bool read_entry(int file, kj_digest key, kj_text *bytes)
{
    struct stat details;
    entry_header stored;
    if (!is_private(file, &details) || !S_ISREG(details.st_mode) || details.st_size <= (off_t)sizeof stored ||
        details.st_size > MAX_ENTRY_BYTES)
        return false;
    size_t size = (size_t)details.st_size - sizeof stored;
    if (!KJ_RESERVE(bytes->bytes, size + 1))
        return false;
    char *data = bytes->bytes.items + bytes->bytes.count;
    bool sound = read(file, &stored, sizeof stored) == sizeof stored &&
                 read(file, data, size) == (ssize_t)size &&
                 memcmp(&stored, &(entry_header){key, kj_hash(data, size)}, sizeof stored) == 0;
    bytes->bytes.count += sound ? size : 0;
    bytes->bytes.items[bytes->bytes.count] = '\0';
    if (sound && time(NULL) - details.st_mtime > TOUCH_SECONDS)
        futimens(file, NULL);
    return sound;
}

bool kj_disk_cache_load(kj_digest key, kj_text *bytes)
{
    int folder = open_folder();
    if (folder < 0)
        return false;
    char name[NAME_BYTES];
    name_entry(key, "", name);
    int file = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    close(folder);
    if (file < 0)
        return false;
    bool found = read_entry(file, key, bytes);
    close(file);
    return found;
}

bool kj_disk_cache_contains(kj_digest key)
{
    char name[NAME_BYTES], path[PATH_MAX + NAME_BYTES];
    name_entry(key, "", name);
    snprintf(path, sizeof path, "%s/%s", folder_name(), name);
    return access(path, F_OK) == 0;
}

/* Takes over the descriptor, which may be -1. */
static DIR *open_listing(int folder)
{
    DIR *listing = folder < 0 ? NULL : fdopendir(folder);
    if (!listing && folder >= 0)
        close(folder);
    return listing;
}

/* Reading a full folder takes long, so a yes is remembered. */
bool kj_disk_cache_has_entries(void)
{
    static atomic_bool seen;
    DIR *listing = seen || !*folder_name() ? NULL : open_listing(open_folder());
    if (!listing)
        return seen;
    for (const struct dirent *file; !seen && (file = readdir(listing));)
        if (is_entry(file->d_name))
            seen = true;
    closedir(listing);
    return seen;
}

static bool survey_folder(int folder, cache_survey *found)
{
    DIR *listing = open_listing(openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!listing)
        return false;
    bool ok = true;
    for (const struct dirent *file; ok && (file = readdir(listing));) {
        struct stat details;
        if (!is_entry(file->d_name) || fstatat(folder, file->d_name, &details, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        cache_entry next = {.bytes = (uint64_t)details.st_size, .used = details.st_mtime};
        memcpy(next.name, file->d_name, strlen(file->d_name));
        found->bytes += next.bytes;
        ok = KJ_PUSH(found->entries, next);
    }
    closedir(listing);
    return ok;
}

static int compare_use(const void *a, const void *b)
{
    time_t left = ((const cache_entry *)a)->used, right = ((const cache_entry *)b)->used;
    return (left > right) - (left < right);
}

static void evict(int folder)
{
    cache_survey found = {0};
    if (survey_folder(folder, &found) && found.entries.count && found.bytes > LIMIT_BYTES) {
        qsort(found.entries.items, found.entries.count, sizeof(cache_entry), compare_use);
        for (size_t i = 0; i < found.entries.count && found.bytes > LIMIT_BYTES - LIMIT_BYTES / 4; i++) {
            unlinkat(folder, found.entries.items[i].name, 0);
            found.bytes -= found.entries.items[i].bytes;
        }
    }
    kj_free(found.entries.items);
}

static void write_entry(int folder, kj_digest key, const void *data, size_t bytes)
{
    char name[NAME_BYTES], draft[NAME_BYTES], ending[48];
    snprintf(ending, sizeof ending, ".%ld.%" PRIx64, (long)getpid(), kj_now());
    name_entry(key, "", name);
    name_entry(key, ending, draft);
    int file = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file < 0)
        return;
    entry_header stored = {key, kj_hash(data, bytes)};
    bool written =
        write(file, &stored, sizeof stored) == sizeof stored && write(file, data, bytes) == (ssize_t)bytes;
    if (close(file) != 0 || !written || renameat(folder, draft, folder, name) != 0)
        unlinkat(folder, draft, 0);
}

void kj_disk_cache_store(kj_digest key, const void *data, size_t bytes)
{
    /* Writing past the limit on a file's size raises a signal that ends the process. */
    struct rlimit limit;
    size_t file_bytes = bytes + sizeof(entry_header);
    if (file_bytes > MAX_ENTRY_BYTES || getrlimit(RLIMIT_FSIZE, &limit) != 0 || file_bytes > limit.rlim_cur)
        return;
    int folder = open_folder();
    if (folder < 0) {
        make_folders();
        folder = open_folder();
    }
    if (folder < 0)
        return;
    write_entry(folder, key, data, bytes);
    static atomic_uint stores;
    if (stores++ % STORES_PER_SURVEY == 0)
        evict(folder);
    close(folder);
}

kj_status kj_cache_info(kj_text **directory, uint64_t *entries, uint64_t *bytes, uint64_t *limit_bytes,
                        kj_error **error)
{
    cache_survey found = {0};
    kj_text name = {0};
    int folder = open_folder();
    if (folder >= 0) {
        name.failed = !survey_folder(folder, &found);
        close(folder);
    }
    *entries = found.entries.count;
    *bytes = found.bytes;
    *limit_bytes = LIMIT_BYTES;
    kj_free(found.entries.items);
    kj_text_format(&name, "%s", folder_name());
    return kj_text_finish(&name, directory, error);
}

kj_status kj_cache_clear(kj_error **error)
{
    int folder = open_folder();
    if (folder < 0)
        return KJ_OK;
    cache_survey found = {0};
    kj_status status = survey_folder(folder, &found) ? KJ_OK : kj_out_of_memory(error);
    for (size_t i = 0; status == KJ_OK && i < found.entries.count; i++)
        if (unlinkat(folder, found.entries.items[i].name, 0) != 0 && errno != ENOENT)
            status = kj_fail(error, KJ_FAILED, "cannot remove %s/%s: %s", folder_name(),
                             found.entries.items[i].name, strerror(errno));
    kj_free(found.entries.items);
    close(folder);
    return status;
}
