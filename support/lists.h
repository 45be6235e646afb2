/* Lists of numbers, stored end to end. */
#ifndef KJ_SUPPORT_LISTS_H
#define KJ_SUPPORT_LISTS_H

#include <stdint.h>

#include "support/array.h"

typedef KJ_ARRAY(uint32_t) kj_words;

/* A zeroed one is empty. */
typedef struct kj_lists {
    kj_words items;
    KJ_ARRAY(size_t) ends;
} kj_lists;

static const kj_lists kj_no_lists;

static inline uint32_t kj_list_count(const kj_lists *lists)
{
    return (uint32_t)lists->ends.count;
}

/* NULL for an empty list. */
static inline const uint32_t *kj_list_at(const kj_lists *lists, size_t index, size_t *count)
{
    size_t start = index ? lists->ends.items[index - 1] : 0;
    *count = lists->ends.items[index] - start;
    return *count && lists->items.items ? lists->items.items + start : NULL;
}

/* The next five return false if memory ran out. */
/* Makes a list of the items that have been pushed since the last. */
static inline bool kj_lists_close(kj_lists *lists)
{
    return KJ_PUSH(lists->ends, lists->items.count);
}

bool kj_lists_add(kj_lists *lists, const uint32_t *items, size_t count);
bool kj_lists_extend(kj_lists *lists, const kj_lists *more);
/* Both fill zeroed lists. In the second, list k gets each i, ascending, for which keys[i] is k. */
bool kj_lists_copy(kj_lists *copy, const kj_lists *lists);
bool kj_lists_group(kj_lists *lists, const uint32_t *keys, size_t count, size_t groups);
void kj_lists_release(kj_lists *lists);

#endif
