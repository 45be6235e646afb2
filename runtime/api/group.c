/* The functions of a kj_group. */
#include "runtime/plugins/load.h"
#include "runtime/system/ranks.h"

kj_status kj_group_join(const kj_options *options, kj_group **group, kj_error **error)
{
    const kj_native *backend;
    *group = NULL;
    if (!options)
        return KJ_OK;
    KJ_TRY(kj_backend_find(*options->backend ? options->backend : "cpu", &backend, error));
    return kj_join_ranks(options, backend, group, error);
}

uint32_t kj_group_rank(const kj_group *group)
{
    return group ? group->rank : 0;
}

uint32_t kj_group_size(const kj_group *group)
{
    return group ? group->size : 1;
}

kj_status kj_group_share(kj_group *group, void *bytes, uint64_t length, kj_error **error)
{
    if (!group)
        return KJ_OK;
    group->methods->begin(group);
    return group->methods->end(group, 0, group->methods->share(group, bytes, length, error), error);
}

kj_status kj_group_leave(kj_group *group, kj_status status, const char *message, kj_error **error)
{
    if (status != KJ_OK)
        kj_error_set(error, status, "%s", message ? message : "a rank failed");
    if (!group)
        return status;
    status = group->methods->leave(group, status, error);
    group->methods->release(group);
    return status;
}
