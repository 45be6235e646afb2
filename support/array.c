#include "support/array.h"

#include <string.h>

bool kj_array_grow(void *items_address, size_t *capacity, size_t count, size_t extra, size_t size)
{
    size_t wanted, bytes;
    if (__builtin_add_overflow(count, extra, &wanted))
        return false;
    if (wanted < 2 * *capacity + 8)
        wanted = 2 * *capacity + 8;
    if (__builtin_mul_overflow(wanted, size, &bytes))
        return false;

    /* The pointer is copied as bytes because its type is the caller's. */
    void *items;
    memcpy((void *)&items, items_address, sizeof items);
    items = kj_resize(items, bytes);
    if (!items)
        return false;
    memcpy(items_address, (const void *)&items, sizeof items);
    *capacity = wanted;
    return true;
}

bool kj_array_copy(void *items, size_t *count, const void *source, size_t extra, size_t size)
{
    if (extra)
        memcpy((char *)items + *count * size, source, extra * size);
    *count += extra;
    return true;
}
