#include "support/table.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

const void *kj_table_key(const kj_table *table, uint32_t number, size_t *bytes)
{
    size_t start = number ? table->ends.items[number - 1] : 0;
    *bytes = table->ends.items[number] - start;
    return table->bytes.items + start;
}

/* The slot that holds the key, or the empty one where it belongs. The hash is inlined, as keys are short. */
__attribute__((flatten)) static uint32_t *find_slot(const kj_table *table, const void *key, size_t bytes)
{
    for (size_t i = XXH3_64bits(bytes ? key : "", bytes);; i++) {
        uint32_t *slot = &table->slots[i & (table->slot_count - 1)];
        if (!*slot)
            return slot;
        size_t other_bytes;
        const void *other = kj_table_key(table, *slot - 1, &other_bytes);
        if (other_bytes == bytes && (!bytes || memcmp(other, key, bytes) == 0))
            return slot;
    }
}

uint32_t kj_table_find(const kj_table *table, const void *key, size_t bytes)
{
    return table->slot_count ? *find_slot(table, key, bytes) - 1 : KJ_NOT_FOUND;
}

static bool reserve_slot(kj_table *table)
{
    if (2 * table->ends.count < table->slot_count)
        return true;
    size_t count = table->slot_count ? 2 * table->slot_count : 16;
    uint32_t *slots = count <= UINT32_MAX ? kj_allocate(count, sizeof *slots) : NULL;
    if (!slots)
        return false;
    kj_free(table->slots);
    table->slots = slots;
    table->slot_count = count;
    for (uint32_t number = 0; number < table->ends.count; number++) {
        size_t bytes;
        const void *key = kj_table_key(table, number, &bytes);
        *find_slot(table, key, bytes) = number + 1;
    }
    return true;
}

uint32_t kj_table_add(kj_table *table, const void *key, size_t bytes)
{
    if (!reserve_slot(table))
        return KJ_NOT_FOUND;
    uint32_t *slot = find_slot(table, key, bytes);
    if (!*slot && KJ_RESERVE(table->bytes, bytes + 1) && KJ_PUSH(table->ends, table->bytes.count + bytes) &&
        KJ_APPEND(table->bytes, key, bytes))
        *slot = (uint32_t)table->ends.count;
    return *slot - 1;
}

void kj_table_release(kj_table *table)
{
    kj_free(table->bytes.items);
    kj_free(table->ends.items);
    kj_free(table->slots);
    *table = (kj_table){0};
}
