/* Growable arrays. A zeroed one is empty; kj_free(array.items) releases it.
 * The macros evaluate `array` more than once, and yield false, changing nothing, when memory runs out. */
#ifndef KJ_SUPPORT_ARRAY_H
#define KJ_SUPPORT_ARRAY_H

#include <stdbool.h>
#include <stddef.h>

#include "support/memory.h"

#define KJ_ARRAY(type) \
    struct { \
        type *items; \
        size_t count, capacity; \
    }

#define KJ_LENGTH(fixed_array) (sizeof(fixed_array) / sizeof((fixed_array)[0]))

/* Makes room for `extra` more items. */
#define KJ_RESERVE(array, extra) \
    ((array).capacity - (array).count >= (size_t)(extra) || \
     kj_array_grow((void *)&(array).items, &(array).capacity, (array).count, (extra), \
                   sizeof(*(array).items)))

/* NOLINTBEGIN(bugprone-assignment-in-if-condition): only an assignment checks the item's type. */
#define KJ_PUSH(array, ...) \
    (KJ_RESERVE(array, 1) && ((array).items[(array).count] = (__VA_ARGS__), (array).count++, true))
/* NOLINTEND(bugprone-assignment-in-if-condition) */

/* `source` must not point into the array. */
#define KJ_APPEND(array, source, extra) \
    (KJ_RESERVE(array, extra) && kj_array_copy((void *)(array).items, &(array).count, \
                                               (const void *)(source), (extra), sizeof(*(array).items)))

bool kj_array_grow(void *items_address, size_t *capacity, size_t count, size_t extra, size_t size);
bool kj_array_copy(void *items, size_t *count, const void *source, size_t extra, size_t size);

#endif
