/* The command's parameter files: CSV and .npy.
 *
 * The command exits at its first error and leaves its memory to the system. Here the linker turns that exit
 * into a jump, and leaks are not looked for. */
#include <math.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <unistd.h>

#include "frontend/cli/formats/table.h"
#include "tests/fuzz/fuzz.h"

static jmp_buf refusal;
static bool is_reading;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker and the sanitizer choose these names. */
_Noreturn void __real__exit(int status);
_Noreturn void __wrap__exit(int status);
KJ_API int __lsan_is_turned_off(void);

void __wrap__exit(int status)
{
    if (is_reading && (status == KJ_INVALID || status == KJ_TOO_LARGE))
        longjmp(refusal, 1);
    __real__exit(status);
}

int __lsan_is_turned_off(void)
{
    return 1;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void check_table(const char *path, const parameter_names *names)
{
    bool taken[4] = {false};
    value_table table = read_table(path, names, taken);
    for (size_t i = 0; i < table.rows * table.columns; i++)
        if (!isfinite(table.values[i]) || table.elements[i % table.columns] >= names->elements)
            abort();
    free(table.values);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char text[] = "input float t; input array[float, 1, 2] w; input float T;";
    static kj_circuit *circuit;
    static char path[32], message[256];
    static int file;
    if (!file) {
        MUST(kj_circuit_parse(text, sizeof text - 1, NULL, &circuit, &error));
        file = memfd_create("parameters", 0);
        snprintf(path, sizeof path, "/proc/self/fd/%d", file);
        divert_failures(message, sizeof message);
    }
    if (ftruncate(file, 0) != 0 || pwrite(file, data, size, 0) != (ssize_t)size)
        abort();
    parameter_names names = list_parameters(circuit);
    is_reading = true;
    if (!setjmp(refusal))
        check_table(path, &names);
    is_reading = false;
    release_arena();
    return 0;
}
