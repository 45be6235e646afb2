/* xxHash, compiled in so that the library needs nothing more at run time. */
#ifndef KJ_SUPPORT_HASH_H
#define KJ_SUPPORT_HASH_H

#include <stddef.h>
#include <stdint.h>

typedef struct kj_digest {
    uint64_t high, low;
} kj_digest;

enum { KJ_DIGEST_HEX_BYTES = 33 };

/* XXH3-128. */
kj_digest kj_hash(const void *data, size_t bytes);
void kj_digest_hex(kj_digest digest, char hex[KJ_DIGEST_HEX_BYTES]);

#endif
