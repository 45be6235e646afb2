#include "support/lists.h"

#include <string.h>

bool kj_lists_add(kj_lists *lists, const uint32_t *items, size_t count)
{
    return KJ_APPEND(lists->items, items, count) && kj_lists_close(lists);
}

bool kj_lists_copy(kj_lists *copy, const kj_lists *lists)
{
    return KJ_APPEND(copy->items, lists->items.items, lists->items.count) &&
           KJ_APPEND(copy->ends, lists->ends.items, lists->ends.count);
}

void kj_lists_release(kj_lists *lists)
{
    kj_free(lists->items.items);
    kj_free(lists->ends.items);
    *lists = (kj_lists){0};
}

bool kj_lists_group(kj_lists *lists, const uint32_t *keys, size_t count, size_t groups)
{
    if (!KJ_RESERVE(lists->items, count + 1) || !KJ_RESERVE(lists->ends, groups + 1))
        return false;
    size_t *ends = memset(lists->ends.items, 0, (groups + 1) * sizeof *ends);
    for (size_t i = 0; i < count; i++)
        ends[keys[i] + 1]++;
    for (size_t i = 1; i < groups; i++)
        ends[i] += ends[i - 1];
    for (size_t i = 0; i < count; i++)
        lists->items.items[ends[keys[i]]++] = (uint32_t)i;
    lists->items.count = count;
    lists->ends.count = groups;
    return true;
}

/* `more` may be `lists` itself. A failure adds none. */
bool kj_lists_extend(kj_lists *lists, const kj_lists *more)
{
    size_t first = lists->items.count, items = more->items.count, count = more->ends.count;
    if (!KJ_RESERVE(lists->items, items) || !KJ_RESERVE(lists->ends, count))
        return false;
    for (size_t i = 0; i < items; i++)
        lists->items.items[lists->items.count++] = more->items.items[i];
    for (size_t i = 0; i < count; i++)
        lists->ends.items[lists->ends.count++] = first + more->ends.items[i];
    return true;
}
