/* Stands in for libFuzzer: runs the target once on each file in cases/NAME, where NAME is the program's. */
#include <errno.h>
#include <glob.h>

#include "tests/fuzz/fuzz.h"

#ifndef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
int main(void)
{
    const char *root = getenv("srcdir");
    char pattern[4096];
    glob_t found;
    snprintf(pattern, sizeof pattern, "%s/tests/fuzz/cases/%s/*", root ? root : ".",
             program_invocation_short_name);
    if (glob(pattern, 0, NULL, &found) != 0) {
        fprintf(stderr, "nothing matches %s\n", pattern);
        return 1;
    }
    for (size_t i = 0; i < found.gl_pathc; i++) {
        static uint8_t data[1 << 16];
        FILE *file = fopen(found.gl_pathv[i], "rb");
        if (!file)
            abort();
        size_t size = fread(data, 1, sizeof data, file);
        fclose(file);
        fprintf(stderr, "%s\n", found.gl_pathv[i]);
        LLVMFuzzerTestOneInput(data, size);
    }
    globfree(&found);
    return 0;
}
#endif
