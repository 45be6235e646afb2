#include "support/hash.h"

#include <inttypes.h>
#include <stdio.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

kj_digest kj_hash(const void *data, size_t bytes)
{
    XXH128_hash_t hash = XXH3_128bits(data ? data : "", data ? bytes : 0);
    return (kj_digest){hash.high64, hash.low64};
}

void kj_digest_hex(kj_digest digest, char hex[KJ_DIGEST_HEX_BYTES])
{
    (void)snprintf(hex, KJ_DIGEST_HEX_BYTES, "%016" PRIx64 "%016" PRIx64, digest.high, digest.low);
}
