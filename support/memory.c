#include "support/memory.h"

#include <stdlib.h>
#include <string.h>

void *(*kj_reallocate)(void *memory, size_t bytes) = realloc;

void *kj_allocate(size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes))
        return NULL;
    void *memory = kj_reallocate(NULL, bytes ? bytes : 1);
    return memory ? memset(memory, 0, bytes) : NULL;
}

void kj_free(void *memory)
{
    free(memory);
}

void *kj_duplicate(const void *data, size_t bytes)
{
    char *copy = kj_reallocate(NULL, bytes + 1);
    if (!copy)
        return NULL;
    if (bytes)
        memcpy(copy, data, bytes);
    copy[bytes] = '\0';
    return copy;
}
