/* The one door to the heap, so that a test can fail every allocation in turn. */
#ifndef KJ_SUPPORT_MEMORY_H
#define KJ_SUPPORT_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* realloc, unless replaced before the first allocation by something that free() can undo. */
extern void *(*kj_reallocate)(void *memory, size_t bytes);

/* What one call of the API may still do on its thread. Once it is stopped, every allocation fails. */
typedef struct kj_budget {
    int64_t room; /* in bytes, if it `counts` */
    bool (*should_stop)(struct kj_budget *budget);
    bool counts, is_spent, is_stopped;
} kj_budget;

/* Where the calling thread's budget is, which may be NULL. The runtime sets this, and gives it to each
 * module. */
extern kj_budget **(*kj_thread_budget)(void);
/* For long loops that hold no lock: it may call the host. If it is false, fail as if memory had run out. */
bool kj_may_go_on(void);

/* realloc, within the budget. */
void *kj_resize(void *memory, size_t bytes);
/* Zeroed. NULL only on failure, even for a count of 0. */
void *kj_allocate(size_t count, size_t size);
void kj_free(void *memory);
/* A copy followed by a NUL, or NULL on failure. */
void *kj_duplicate(const void *data, size_t bytes);

#endif
