/* Machine code on disk, shared by a user's processes. A damaged, foreign or unwritable cache is a miss. */
#ifndef KJ_RUNTIME_SYSTEM_DISK_CACHE_H
#define KJ_RUNTIME_SYSTEM_DISK_CACHE_H

#include "support/hash.h"
#include "support/text.h"

/* Appends the entry to `bytes`, if there is a sound one. */
bool kj_disk_cache_load(kj_digest key, kj_text *bytes);
void kj_disk_cache_store(kj_digest key, const void *data, size_t bytes);
/* False if the cache is disabled or empty, so that a caller can spare itself the keys. */
bool kj_disk_cache_has_entries(void);
/* Whether there is a file for the entry. It is not read, so it may yet be a miss. */
bool kj_disk_cache_contains(kj_digest key);

#endif
