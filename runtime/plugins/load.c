#include "runtime/plugins/load.h"

#include <argz.h>
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/context.h"
#include "runtime/plugins/host.h"
#include "runtime/system/locks.h"
#include "support/bits.h"
#include "support/table.h"

#define PREFIX "ketjit-backend-"
#define SUFFIX ".so"

enum { MAX_BACKENDS = 64, NOTE_BYTES = 1024 };

static struct {
    char name[KJ_NAME_BYTES];
    const kj_native *backend;
} loaded[MAX_BACKENDS];
static size_t loaded_count;
static char *own_folder;

/* The folder is resolved now, before the host can change its working directory. */
__attribute__((constructor)) static void start(void)
{
    Dl_info library;
    own_folder = dladdr(&loaded_count, &library) ? realpath(library.dli_fname, NULL) : NULL;
    if (own_folder)
        *strrchr(own_folder, '/') = '\0';
}

/* The folders to search, in order, each followed by a NUL. */
static void list_folders(kj_text *folders)
{
    const char *path = secure_getenv("KETJIT_BACKEND_PATH");
    while (path && *(path += strspn(path, ":"))) {
        size_t length = strcspn(path, ":");
        kj_text_format(folders, "%.*s%c", (int)length, path, '\0');
        path += length;
    }
    if (own_folder)
        kj_text_format(folders, "%s/ketjit%c%s%c", own_folder, '\0', own_folder, '\0');
}

kj_status kj_helper_find(const char *name, kj_text *path, kj_error **error)
{
    kj_text folders = {0};
    list_folders(&folders);
    bool found = false;
    for (char *folder = NULL; !found && !folders.failed &&
                              (folder = argz_next(folders.bytes.items, folders.bytes.count, folder));) {
        path->bytes.count = 0;
        kj_text_format(path, "%s/%s", folder, name);
        found = access(kj_text_data(path), F_OK) == 0;
    }
    bool failed = folders.failed || path->failed;
    kj_text_release(&folders);
    if (failed)
        return kj_out_of_memory(error);
    return found ? KJ_OK
                 : kj_fail(error, KJ_FAILED, "the program %s is missing from this installation", name);
}

static void list_names(kj_text *folders, kj_table *names)
{
    for (char *folder = NULL; (folder = argz_next(folders->bytes.items, folders->bytes.count, folder));) {
        struct dirent **entries;
        int count = scandir(folder, &entries, NULL, alphasort);
        for (int i = 0; i < count; i++) {
            char *name = entries[i]->d_name, *suffix = strrchr(name, '.');
            if (strncmp(name, PREFIX, strlen(PREFIX)) == 0 && suffix && strcmp(suffix, SUFFIX) == 0) {
                *suffix = '\0';
                name += strlen(PREFIX);
                folders->failed |= kj_table_add(names, name, strlen(name) + 1) == KJ_NOT_FOUND;
            }
            free(entries[i]);
        }
        if (count >= 0)
            free((void *)entries);
    }
}

static kj_status refuse_unknown(const char *name, kj_text *folders, kj_error **error)
{
    kj_table names = {0};
    kj_text known = {0};
    list_names(folders, &names);
    size_t bytes;
    for (uint32_t i = 0; i < names.ends.count; i++)
        kj_text_format(&known, "%s%s", i ? ", " : "", (const char *)kj_table_key(&names, i, &bytes));
    kj_error_set(error, KJ_INVALID, "there is no backend called '%s'. Those installed are: %s", name,
                 names.ends.count ? kj_text_data(&known) : "none");
    kj_text_release(&known);
    kj_table_release(&names);
    return KJ_INVALID;
}

/* The loader would wait for ever on a pipe, and dies of a segment that is past the end of its file. It
 * reports other faults itself. */
const char *kj_inspect_library(const char *path, uint64_t *build)
{
    struct stat details;
    *build = 0;
    if (stat(path, &details) != 0)
        return "is missing";
    if (!S_ISREG(details.st_mode))
        return "is not a file";
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return NULL;
    ElfW(Ehdr) header;
    ElfW(Phdr) segment;
    bool is_elf = pread(file, &header, sizeof header, 0) == sizeof header &&
                  memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_phentsize == sizeof segment;
    bool whole = true;
    for (size_t i = 0; is_elf && whole && i < header.e_phnum; i++) {
        whole = pread(file, &segment, sizeof segment, (off_t)(header.e_phoff + i * sizeof segment)) ==
                    sizeof segment &&
                segment.p_offset + segment.p_filesz <= (size_t)details.st_size;
        if (whole && segment.p_type == PT_NOTE) {
            char notes[NOTE_BYTES] = {0};
            whole = pread(file, notes, KJ_MIN(segment.p_filesz, sizeof notes), (off_t)segment.p_offset) >= 0;
            *build += kj_hash(notes, sizeof notes).low;
        }
    }
    close(file);
    return whole ? NULL : "is cut short";
}

static kj_status open_plugin(const char *path, const kj_native **backend, kj_error **error)
{
    *backend = NULL;
    const char *fault = kj_inspect_library(path, &(uint64_t){0});
    if (fault)
        return kj_fail(error, KJ_FAILED, "%s %s", path, fault);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return kj_fail(error, KJ_FAILED, "a backend cannot be loaded: %s", dlerror());
    void *native = dlsym(library, "kj_native_entry");
    void *public = native ? NULL : dlsym(library, "kj_backend_entry");
    if (!native && !public)
        return kj_fail(error, KJ_FAILED, "%s does not export kj_backend_entry", path);
    if (!native) {
        kj_plugin_entry entry;
        memcpy((void *)&entry, (const void *)&public, sizeof entry);
        return kj_adapter_open(path, entry, backend, error);
    }
    kj_status (*entry)(const kj_host *, const kj_native **, kj_error **);
    memcpy((void *)&entry, (const void *)&native, sizeof entry);
    KJ_TRY(entry(&kj_this_host, backend, error));
    if (strcmp((*backend)->version, PACKAGE_VERSION) != 0)
        return kj_fail(error, KJ_UNSUPPORTED, "%s belongs to ketjit %s, but this is " PACKAGE_VERSION, path,
                       (*backend)->version);
    return KJ_OK;
}

static kj_status load(const char *name, const kj_native **backend, kj_error **error)
{
    kj_text folders = {0}, path = {0};
    list_folders(&folders);
    bool found = false;
    char *folder = NULL;
    while (!found && (folder = argz_next(folders.bytes.items, folders.bytes.count, folder))) {
        path.bytes.count = 0;
        kj_text_format(&path, "%s/" PREFIX "%s" SUFFIX, folder, name);
        found = access(kj_text_data(&path), F_OK) == 0;
    }
    kj_status status = folders.failed || path.failed ? kj_out_of_memory(error)
                       : found                       ? open_plugin(kj_text_data(&path), backend, error)
                                                     : refuse_unknown(name, &folders, error);
    kj_text_release(&folders);
    kj_text_release(&path);
    return status;
}

static kj_status find_locked(const char *name, const kj_native **backend, kj_error **error)
{
    for (size_t i = 0; i < loaded_count; i++) {
        *backend = loaded[i].backend;
        if (strcmp(loaded[i].name, name) == 0)
            return KJ_OK;
    }
    if (loaded_count == MAX_BACKENDS || strlen(name) >= KJ_NAME_BYTES)
        return kj_fail(error, KJ_TOO_LARGE, "a process may load %d backends, with names of up to %d bytes",
                       MAX_BACKENDS, KJ_NAME_BYTES - 1);
    *backend = NULL;
    KJ_TRY(load(name, backend, error));
    memcpy(loaded[loaded_count].name, name, strlen(name) + 1);
    loaded[loaded_count++].backend = *backend;
    return KJ_OK;
}

kj_status kj_backend_find(const char *name, const kj_native **backend, kj_error **error)
{
    kj_lock_plugins();
    kj_status status = find_locked(name, backend, error);
    kj_unlock_plugins();
    return status;
}

/* Tabs and line ends separate the fields, so none may be left in one. */
static void append_field(kj_text *text, const char *field, char separator)
{
    for (; field && *field; field++)
        kj_text_append(text, (unsigned char)*field < ' ' ? " " : field, 1);
    kj_text_append(text, &separator, 1);
}

static void append_backend(kj_text *lines, const char *name)
{
    const kj_native *backend;
    kj_error *reason = NULL;
    kj_text description = {0};
    bool available = kj_backend_find(name, &backend, &reason) == KJ_OK && backend;
    if (available && backend->description)
        kj_text_format(&description, "%s", backend->description);
    if (available && backend->examine)
        available = backend->examine(&description, &reason) == KJ_OK;
    append_field(lines, name, '\t');
    append_field(lines, available ? "available" : "unavailable", '\t');
    append_field(lines, reason ? kj_error_message(reason) : kj_text_data(&description), '\n');
    lines->failed |= description.failed;
    kj_text_release(&description);
    kj_error_free(reason);
}

kj_status kj_backends(kj_text **text, kj_error **error)
{
    kj_text folders = {0}, lines = {0};
    kj_table names = {0};
    list_folders(&folders);
    list_names(&folders, &names);
    for (uint32_t i = 0; i < names.ends.count; i++) {
        size_t bytes;
        append_backend(&lines, kj_table_key(&names, i, &bytes));
    }
    lines.failed |= folders.failed;
    kj_text_release(&folders);
    kj_table_release(&names);
    return kj_text_finish(&lines, text, error);
}
