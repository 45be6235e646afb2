/* A small cache of shared objects, keyed by digest, that evicts the least recently used.
 *
 * Entries are counted references. The cache holds one, so an evicted object lasts while anything else does,
 * and one object may be in several caches. */
#ifndef KJ_SUPPORT_LRU_H
#define KJ_SUPPORT_LRU_H

#include <stdatomic.h>

#include "support/array.h"
#include "support/hash.h"

/* The first field of an object that can be cached. Its maker sets all three, with one reference. */
typedef struct kj_shared kj_shared;
struct kj_shared {
    atomic_size_t references;
    size_t bytes;
    void (*destroy)(kj_shared *shared);
};

/* Drops a reference. Accepts NULL. */
void kj_shared_release(kj_shared *shared);

typedef struct kj_lru_entry {
    kj_digest key;
    kj_shared *object;
} kj_lru_entry;

/* Set the first four fields, and zero the rest. No object is destroyed while the lock is held. */
typedef struct kj_lru {
    size_t max_entries, max_bytes;
    void (*lock)(void), (*unlock)(void);
    KJ_ARRAY(kj_lru_entry) entries; /* the most recently used last */
    size_t bytes;
    bool keeps_held; /* optional: it evicts only what nothing else holds, and so may outgrow its bounds */
} kj_lru;

/* A new reference, or NULL. */
kj_shared *kj_lru_find(kj_lru *cache, kj_digest key);
/* Takes a reference of its own. The newest entry stays, however large. False if memory ran out. */
bool kj_lru_add(kj_lru *cache, kj_digest key, kj_shared *object);
/* No other thread may be using the cache. */
void kj_lru_release(kj_lru *cache);

#endif
