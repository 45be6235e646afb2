/* The one door to the heap, so that a test can fail every allocation in turn. */
#ifndef KJ_SUPPORT_MEMORY_H
#define KJ_SUPPORT_MEMORY_H

#include <stddef.h>

/* realloc, unless replaced before the first allocation by something that free() can undo. */
extern void *(*kj_reallocate)(void *memory, size_t bytes);

/* Zeroed. NULL only on failure, even for a count of 0. */
void *kj_allocate(size_t count, size_t size);
void kj_free(void *memory);
/* A copy followed by a NUL, or NULL on failure. */
void *kj_duplicate(const void *data, size_t bytes);

#endif
