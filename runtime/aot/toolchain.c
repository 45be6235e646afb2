/* LLVM's C API has neither a C compiler nor a linker, so the target's own makes a library, from files in a
 * temporary folder. */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/aot/aot.h"
#include "support/file.h"

enum { SHOWN_BYTES = 4000, OPEN_FOLDERS = 8, NOT_FOUND = 127 };

/* The shell splits the compiler into words, as make would. Nothing else reaches it but as "$1", the folder.
 * The C code is for the oldest processor, so that the test for a newer one can run anywhere. */
static const char COMMAND[] =
    "trap 'rm -rf \"$1\"; exit 130' HUP INT TERM; set -f; "
    "$2 -std=c11 -O2 -fPIC -pthread -fvisibility=hidden -fno-math-errno -ffp-contract=fast -w "
    "-ffunction-sections -fdata-sections -D_GNU_SOURCE -DKJ_AHEAD_OF_TIME -DKJ_API= "
    "'-DPACKAGE_VERSION=\"" PACKAGE_VERSION "\"' "
    "-I\"$1\" -I\"$1/include\" -o \"$1/library\"";
/* The pool's threads outlive any call, so the library is never unloaded. */
static const char SHARED_FLAGS[] = " -shared -s -Wl,--gc-sections,-z,defs,-z,nodelete -lm";
static const char OBJECT_FLAGS[] = " -r -nostdlib";

typedef struct workshop {
    const kj_freezer *freezer;
    char folder[PATH_MAX / 2];
    kj_text command;
} workshop;

static kj_status write_file(workshop *w, const char *name, const kj_text *contents, bool compiled,
                            kj_error **error)
{
    if (contents->failed)
        return kj_out_of_memory(error);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", w->folder, name);
    for (char *slash = path + strlen(w->folder); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, S_IRWXU);
    }
    FILE *file = fopen(path, "we");
    bool whole =
        file && fwrite(kj_text_data(contents), 1, contents->bytes.count, file) == contents->bytes.count;
    if (!file || fclose(file) != 0 || !whole)
        return kj_fail(error, KJ_FAILED, "cannot write '%s': %s", path, strerror(errno));
    if (compiled)
        kj_text_format(&w->command, " \"$1/%s\"", name);
    return KJ_OK;
}

/* Gives every symbol the library's prefix. That needs no tool of the target's, as hiding them would. */
static kj_status write_source(workshop *w, const char *name, const char *text, bool compiled,
                              kj_error **error)
{
    static const char own[] = "kj_", exported[] = "kj_exported_";
    kj_text renamed = {0};
    const char *done = text;
    for (const char *found = text; (found = strstr(found, own)); found++) {
        if (found > text && (isalnum((unsigned char)found[-1]) || found[-1] == '_'))
            continue;
        kj_text_append(&renamed, done, (size_t)(found - done));
        kj_text_format(&renamed, "%s", w->freezer->prefix);
        done = strncmp(found, exported, strlen(exported)) == 0 ? found + strlen(exported) : found;
    }
    kj_text_append(&renamed, done, strlen(done));
    kj_status status = write_file(w, name, &renamed, compiled, error);
    kj_text_release(&renamed);
    return status;
}

static kj_status write_files(workshop *w, kj_error **error)
{
    const kj_freezer *freezer = w->freezer;
    char text[NAME_MAX];
    snprintf(text, sizeof text, "#ifndef __%s__\n#error \"CC must be a compiler for %s\"\n#endif\n",
             freezer->architecture, freezer->architecture);
    KJ_TRY(write_source(w, "target.h", text, false, error));
    kj_text_format(&w->command, " -include \"$1/target.h\" -Wfatal-errors");
    KJ_TRY(write_source(w, "program.c", kj_text_data(&freezer->source), true, error));
    /* Of the executor's variants, only one is needed. */
    snprintf(text, sizeof text, "execute/interpret/%s.c", freezer->variant);
    for (const char *name = (const char *)kj_standalone_sources; *name;) {
        const char *contents = name + strlen(name) + 1;
        bool compiled =
            strstr(name, "/interpret/") ? strcmp(name, text) == 0 : strcmp(strrchr(name, '.'), ".c") == 0;
        KJ_TRY(write_source(w, name, contents, compiled, error));
        name = contents + strlen(contents) + 1;
    }
    for (size_t i = 0; i < freezer->objects.count; i++) {
        snprintf(text, sizeof text, "kernels_%zu.o", i);
        KJ_TRY(write_file(w, text, &freezer->objects.items[i], true, error));
    }
    return KJ_OK;
}

/* The child gets none of the host's signal settings, and writes only to `output`. Returns an errno value. */
static int start_shell(char *const *words, int output, pid_t *child)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t signals;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGPIPE);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    int failure = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) ||
                          posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO)
                      ? ENOMEM
                      : posix_spawn(child, "/bin/sh", &actions, &attributes, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return failure;
}

static kj_status run_compiler(workshop *w, const char *compiler, const char *product, kj_error **error)
{
    char *words[] = {"sh", "-c", w->command.bytes.items, "sh", w->folder, (char *)compiler, NULL};
    int ends[2], ending = 0;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return kj_fail(error, KJ_FAILED, "cannot start the C compiler: %s", strerror(errno));
    pid_t child;
    int failure = start_shell(words, ends[1], &child);
    close(ends[1]);
    kj_text messages = {0};
    char chunk[256];
    for (ssize_t count; (count = read(ends[0], chunk, sizeof chunk)) > 0 || (count && errno == EINTR);)
        if (count > 0 && messages.bytes.count < SHOWN_BYTES)
            kj_text_append(&messages, chunk, (size_t)count);
    while (messages.bytes.count && messages.bytes.items[messages.bytes.count - 1] == '\n')
        messages.bytes.items[--messages.bytes.count] = '\0';
    close(ends[0]);
    /* A host that reaps its children leaves no status, and then only the product tells. */
    while (!failure && waitpid(child, &ending, 0) < 0 && errno == EINTR) {
    }
    kj_status status = KJ_OK;
    if (failure)
        status = kj_fail(error, KJ_FAILED, "cannot start the C compiler: %s", strerror(failure));
    else if (WIFEXITED(ending) && WEXITSTATUS(ending) == NOT_FOUND)
        status = kj_fail(error, KJ_FAILED,
                         "there is no C compiler called '%s'. Install it, or set CC to one for %s: GCC 12 or "
                         "later, or Clang",
                         compiler, w->freezer->architecture);
    else if (ending || access(product, R_OK) != 0)
        status =
            kj_fail(error, KJ_FAILED, "the C compiler '%s' failed:\n%s", compiler, kj_text_data(&messages));
    kj_text_release(&messages);
    return status;
}

static kj_status build(workshop *w, bool shared, kj_text *library, kj_error **error)
{
    const char *architecture = w->freezer->architecture, *compiler = secure_getenv("CC");
    char usual[NAME_MAX] = "cc", product[PATH_MAX];
    if (strcmp(architecture, KJ_ARCHITECTURE) != 0)
        snprintf(usual, sizeof usual, "%s-linux-gnu-gcc", architecture);
    snprintf(product, sizeof product, "%s/library", w->folder);
    kj_text_format(&w->command, "%s", COMMAND);
    KJ_TRY(write_files(w, error));
    kj_text_format(&w->command, "%s", shared ? SHARED_FLAGS : OBJECT_FLAGS);
    if (w->command.failed)
        return kj_out_of_memory(error);
    KJ_TRY(run_compiler(w, compiler && compiler[strspn(compiler, " ")] ? compiler : usual, product, error));
    return kj_read_file(product, library, error);
}

static int remove_entry(const char *path, const struct stat *details, int kind, struct FTW *place)
{
    (void)details, (void)kind, (void)place;
    remove(path);
    return 0;
}

kj_status kj_link_library(const kj_freezer *freezer, bool shared, kj_text *library, kj_error **error)
{
    workshop w = {.freezer = freezer};
    const char *parent = secure_getenv("TMPDIR");
    parent = parent && *parent ? parent : P_tmpdir;
    snprintf(w.folder, sizeof w.folder, "%s/ketjit-XXXXXX", parent);
    if (!mkdtemp(w.folder))
        return kj_fail(error, KJ_FAILED, "cannot make a temporary folder in '%s': %s", parent,
                       strerror(errno));
    kj_status status = build(&w, shared, library, error);
    nftw(w.folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
    kj_text_release(&w.command);
    return status;
}
