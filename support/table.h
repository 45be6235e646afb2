/* Numbers distinct strings of bytes from 0, in the order in which they are first seen. */
#ifndef KJ_SUPPORT_TABLE_H
#define KJ_SUPPORT_TABLE_H

#include <stdint.h>

#include "support/array.h"

#define KJ_NOT_FOUND UINT32_MAX

/* A zeroed one is empty. */
typedef struct kj_table {
    KJ_ARRAY(char) bytes;  /* the keys, end to end */
    KJ_ARRAY(size_t) ends; /* its count is the number of keys */
    uint32_t *slots;       /* a key's number plus 1, or 0 */
    size_t slot_count;
} kj_table;

uint32_t kj_table_find(const kj_table *table, const void *key, size_t bytes);
/* Finds the key, or else adds it. KJ_NOT_FOUND if memory ran out. */
uint32_t kj_table_add(kj_table *table, const void *key, size_t bytes);
/* Lasts until the next key is added. It is aligned as well as the sizes of the keys allow. */
const void *kj_table_key(const kj_table *table, uint32_t number, size_t *bytes);
void kj_table_release(kj_table *table);

#endif
