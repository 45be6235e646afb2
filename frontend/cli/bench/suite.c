/* Finds the circuits in folders. */
#include <ftw.h>
#include <stdlib.h>
#include <string.h>

#include "frontend/cli/bench/bench.h"

enum { OPEN_FOLDERS = 16 };

/* nftw passes no context. */
static const char **paths;
static size_t count, capacity;

static void add_path(const char *path)
{
    if (count == capacity)
        paths = (const char **)reallocate((void *)paths, capacity = 2 * count + 16, sizeof *paths);
    paths[count++] = formatted("%s", path);
}

static int visit(const char *path, const struct stat *details, int kind, struct FTW *place)
{
    static const char *const endings[] = {".qasm", ".qasm2", ".qasm3", ".ir", ".stim", ".ll", ".bc", ".qir"};
    const char *name = path + place->base, *ending = strrchr(name, '.');
    if (place->level && *name == '.')
        return kind == FTW_D ? FTW_SKIP_SUBTREE : FTW_CONTINUE;
    /* What cannot be read is listed, so that it fails by name. */
    bool is_wanted = kind == FTW_DNR;
    for (size_t i = 0; ending && i < LENGTH(endings); i++)
        is_wanted |= strcasecmp(ending, endings[i]) == 0 &&
                     (kind == FTW_SLN || (kind == FTW_F && S_ISREG(details->st_mode)));
    if (is_wanted)
        add_path(path);
    return FTW_CONTINUE;
}

static int compare_paths(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

arguments expand_folders(const arguments *given)
{
    for (size_t i = 0; i < given->operand_count; i++) {
        const char *path = given->operands[i];
        size_t first = count;
        struct stat details;
        if (stat(path, &details) != 0 || !S_ISDIR(details.st_mode))
            add_path(path);
        else if (nftw(path, visit, OPEN_FOLDERS, FTW_ACTIONRETVAL) != 0 || count == first)
            fail(KJ_INVALID, "the folder '%s' has no file that ends in .qasm, .ir, .stim, .ll or .bc", path);
        qsort((void *)(paths + first), count - first, sizeof *paths, compare_paths);
    }
    arguments expanded = *given;
    expanded.operand_count = count;
    expanded.operands =
        (const char **)memcpy(allocate(count, sizeof *paths), (const void *)paths, count * sizeof *paths);
    free((void *)paths);
    return expanded;
}
