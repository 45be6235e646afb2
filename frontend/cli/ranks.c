#include "frontend/cli/ranks.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { MESSAGE_BYTES = 1024 };

/* A launcher ends every rank as soon as one exits with a failure. So the ranks leave a second group, once the
 * first of them has printed why. */
static kj_group *group, *last_group;
static uint32_t rank;

static const char *find_backend(char **words, size_t count)
{
    static const char joined[] = "--backend=";
    const char *backend = "";
    for (size_t i = 0; i < count && strcmp(words[i], "--") != 0; i++) {
        if (strncmp(words[i], joined, strlen(joined)) == 0)
            backend = words[i] + strlen(joined);
        else if (strcmp(words[i], "--backend") == 0 && i + 1 < count)
            backend = words[++i];
    }
    return backend;
}

void join_ranks(char **words, size_t count)
{
    if (strcmp(find_backend(words, count), "mpi") != 0)
        return;
    kj_options *options;
    MUST(kj_options_create(&options, &error));
    MUST(kj_options_set(options, "backend", "mpi", &error));
    MUST(kj_group_join(options, &group, &error));
    MUST(kj_group_join(options, &last_group, &error));
    kj_options_free(options);
    rank = kj_group_rank(group);
    if (rank && !freopen("/dev/null", "w", stdout))
        fail(KJ_FAILED, "cannot open /dev/null: %s", strerror(errno));
}

bool has_ranks(void)
{
    return group;
}

bool is_first_rank(void)
{
    return !rank;
}

void share_with_ranks(void *bytes, size_t length)
{
    MUST(kj_group_share(group, bytes, length, &error));
}

kj_status leave_ranks(kj_status status, const char *prefix, const char *message)
{
    char whole[MESSAGE_BYTES];
    bool has_prefix = strncmp(message, prefix, strlen(prefix)) == 0; /* if it came from another rank */
    snprintf(whole, sizeof whole, "%s%s", has_prefix ? "" : prefix, message);
    kj_error *error = NULL;
    status = kj_group_leave(group, status, whole, &error);
    group = NULL;
    if (status != KJ_OK && is_first_rank())
        fprintf(stderr, "%s\n", kj_error_message(error));
    kj_error_free(error);
    kj_group_leave(last_group, KJ_OK, NULL, NULL);
    last_group = NULL;
    return status;
}
