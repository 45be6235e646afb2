/* Loads a library that was compiled ahead of time. */
#include <dlfcn.h>
#include <elf.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "frontend/cli/bench/bench.h"
#include "frontend/cli/readouts.h"

enum { WIDEST_STATE = 48 };
#if defined(__aarch64__)
enum { THIS_MACHINE = EM_AARCH64 };
#else
enum { THIS_MACHINE = EM_X86_64 };
#endif

bool is_machine_code(const char *path)
{
    struct stat details;
    char magic[SELFMAG];
    FILE *file = stat(path, &details) == 0 && S_ISREG(details.st_mode) ? fopen(path, "rbe") : NULL;
    bool found = file && fread(magic, sizeof magic, 1, file) == 1 && memcmp(magic, ELFMAG, SELFMAG) == 0;
    if (file)
        fclose(file);
    return found;
}

/* The loader cannot list symbols, so the name is read from the file's table of strings. */
static char *find_name(const char *path)
{
    static const char ending[] = "_expectation";
    file_contents file = read_file(path);
    /* Of such a file, the loader says only that it does not exist. */
    if (file.length >= sizeof(Elf64_Ehdr) && ((const Elf64_Ehdr *)file.bytes)->e_machine != THIS_MACHINE)
        fail(KJ_INVALID, "this library is for another architecture");
    const char *end = memmem(file.bytes, file.length, ending, sizeof ending);
    const char *before = end ? memrchr(file.bytes, '\0', (size_t)(end - file.bytes)) : NULL;
    if (!before)
        fail(KJ_INVALID, "this is no library from 'ketjit compile --emit shared'");
    char *name = formatted("%.*s", (int)(end - before - 1), before + 1);
    free(file.bytes);
    return name;
}

static void find_function(void *handle, const char *name, const char *ending, void *function)
{
    char *whole = formatted("%s_%s", name, ending);
    void *symbol = dlsym(handle, whole);
    if (!symbol)
        fail(KJ_INVALID, "this is no library from 'ketjit compile --emit shared': it lacks %s", whole);
    memcpy(function, (const void *)&symbol, sizeof symbol);
}

compiled_library load_library(const char *path, uint64_t shots)
{
    char *name = find_name(path), *place = formatted("%s%s", *path == '/' ? "" : "./", path);
    void *handle = dlopen(place, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        fail(KJ_INVALID, "this is no shared library for this machine: %s", dlerror());
    compiled_library library = {0};
    int (*sizes)(uint64_t *, uint64_t *, uint64_t *);
    find_function(handle, name, "sizes", (void *)&sizes);
    sizes(&library.parameters, &library.observables, &library.qubits);
    find_function(handle, name, library.observables ? "expectation" : "state", (void *)&library.readout);
    library.inputs = allocate(library.parameters, sizeof(double));
    for (uint64_t i = 0; i < library.parameters; i++)
        library.inputs[i] = 0.5 + 0.4 * sin((double)i);
    /* One from the first release cannot sample, and gives its state instead. */
    if (shots || (!library.observables && dlsym(handle, formatted("%s_sample", name)))) {
        uint64_t (*bits)(void);
        find_function(handle, name, "sample", (void *)&library.sample);
        find_function(handle, name, "sample_bits", (void *)&bits);
        library.shots = shots ? shots : DEFAULT_SHOTS;
        library.samples = allocate(library.shots, bits());
    }
    size_t state_parts = library.shots                   ? 0
                         : library.qubits > WIDEST_STATE ? SIZE_MAX
                                                         : (size_t)2 << library.qubits;
    library.results = allocate(library.observables ? library.observables : state_parts, sizeof(double));
    return library;
}

void run_library(const compiled_library *library)
{
    int status =
        library->observables || !library->shots ? library->readout(library->inputs, library->results) : KJ_OK;
    if (status == KJ_OK && library->shots)
        status = library->sample(library->inputs, library->shots, 1, library->samples);
    if (status != KJ_OK)
        fail(status, "%s",
             status == KJ_UNSUPPORTED ? "this processor lacks instructions that the library needs"
             : status == KJ_TOO_LARGE ? "the library's state does not fit in memory"
                                      : "an angle is not finite at the values chosen for the parameters");
}
