#include "support/lru.h"

#include <string.h>

void kj_shared_release(kj_shared *shared)
{
    if (shared && atomic_fetch_sub(&shared->references, 1) == 1)
        shared->destroy(shared);
}

static kj_lru_entry take_out(kj_lru *cache, size_t index)
{
    kj_lru_entry *entries = cache->entries.items, entry = entries[index];
    memmove(entries + index, entries + index + 1, (--cache->entries.count - index) * sizeof entry);
    return entry;
}

kj_shared *kj_lru_find(kj_lru *cache, kj_digest key)
{
    kj_shared *found = NULL;
    cache->lock();
    for (size_t i = cache->entries.count; !found && i--;) {
        if (cache->entries.items[i].key.low != key.low || cache->entries.items[i].key.high != key.high)
            continue;
        kj_lru_entry entry = take_out(cache, i);
        cache->entries.items[cache->entries.count++] = entry;
        found = entry.object;
        found->references++;
    }
    cache->unlock();
    return found;
}

static bool is_too_full(const kj_lru *cache)
{
    return cache->entries.count > cache->max_entries ||
           (cache->entries.count > 1 && cache->bytes > cache->max_bytes);
}

bool kj_lru_add(kj_lru *cache, kj_digest key, kj_shared *object)
{
    cache->lock();
    bool added = KJ_PUSH(cache->entries, (kj_lru_entry){key, object});
    if (added) {
        object->references++;
        cache->bytes += object->bytes;
    }
    for (size_t i = 0; i < cache->entries.count && is_too_full(cache);) {
        if (cache->keeps_held && cache->entries.items[i].object->references > 1) {
            i++;
            continue;
        }
        kj_shared *oldest = take_out(cache, i).object;
        cache->bytes -= oldest->bytes;
        cache->unlock();
        kj_shared_release(oldest);
        cache->lock();
    }
    cache->unlock();
    return added;
}

void kj_lru_release(kj_lru *cache)
{
    for (size_t i = 0; i < cache->entries.count; i++)
        kj_shared_release(cache->entries.items[i].object);
    kj_free(cache->entries.items);
}
