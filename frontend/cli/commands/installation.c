/* ketjit backends and ketjit cache */
#include <stdio.h>
#include <string.h>

#include "frontend/cli/arguments.h"
#include "frontend/cli/display.h"
#include "frontend/cli/formats/json.h"

static int list_backends(const arguments *given)
{
    kj_text *text;
    MUST(kj_backends(&text, &error));
    char *rest = formatted("%s", kj_text_data(text));
    if (given->json) {
        json_open(NULL, '{');
        json_open("backends", '[');
    }
    for (char *line; (line = strsep(&rest, "\n"));) {
        const char *name = strsep(&line, "\t"), *state = line ? strsep(&line, "\t") : "";
        const char *description = line ? line : "";
        if (*name && given->json) {
            json_open(NULL, '{');
            json_string("name", name);
            json_boolean("available", strcmp(state, "available") == 0);
            json_string("description", description);
            json_close('}');
        } else if (*name) {
            printf("%-10s  %-11s  %s\n", name, state, description);
        }
    }
    if (given->json) {
        json_close(']');
        json_close('}');
    }
    kj_text_free(text);
    return 0;
}

const command backends_command = {
    .name = "backends",
    .operands = "",
    .summary = "list the backends, and whether each can run here",
    .details = "Lists the backends that --backend can name, with the reason for any that cannot\n"
               "run on this machine. KETJIT_BACKEND_PATH adds folders to look in.\n",
    .run = list_backends,
};

static int manage_cache(const arguments *given)
{
    bool clearing = strcmp(given->operands[0], "clear") == 0;
    if (!clearing && strcmp(given->operands[0], "info") != 0)
        fail(KJ_INVALID, "'cache' needs info or clear, not '%s'", given->operands[0]);
    /* JSON tells what is left, and people what was removed. */
    if (clearing && given->json)
        MUST(kj_cache_clear(&error));
    kj_text *text;
    uint64_t entries, bytes, limit_bytes;
    MUST(kj_cache_info(&text, &entries, &bytes, &limit_bytes, &error));
    if (clearing && !given->json)
        MUST(kj_cache_clear(&error));
    const char *directory = kj_text_data(text);
    if (given->json) {
        json_open(NULL, '{');
        json_string("directory", directory);
        json_integer("entries", entries);
        json_integer("bytes", bytes);
        json_integer("limit_bytes", limit_bytes);
        json_close('}');
    } else if (!*directory) {
        puts("The disk cache is off. To turn it on, set KETJIT_CACHE_DIR to a folder.");
    } else if (clearing) {
        printf("Removed %s (%s) from %s\n", spell_count(entries, "kernel").text,
               spell_bytes((double)bytes).text, directory);
    } else {
        printf("%s holds %s: %s of at most %s\n", directory, spell_count(entries, "kernel").text,
               spell_bytes((double)bytes).text, spell_bytes((double)limit_bytes).text);
    }
    kj_text_free(text);
    return 0;
}

const command cache_command = {
    .name = "cache",
    .operands = "info|clear",
    .summary = "show or empty the disk cache of kernels",
    .details = "Shows or empties the cache of compiled kernels. It is in KETJIT_CACHE_DIR, or\n"
               "else in $XDG_CACHE_HOME/ketjit. Emptying it costs only the time to compile again.\n",
    .run = manage_cache,
};
