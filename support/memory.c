#include "support/memory.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>

void *(*kj_reallocate)(void *memory, size_t bytes) = realloc;
kj_budget **(*kj_thread_budget)(void);

static kj_budget *find_budget(void)
{
    return kj_thread_budget ? *kj_thread_budget() : NULL;
}

bool kj_may_go_on(void)
{
    kj_budget *budget = find_budget();
    if (budget && !budget->is_stopped)
        budget->is_stopped = budget->should_stop(budget);
    return !budget || !budget->is_stopped;
}

void *kj_resize(void *memory, size_t bytes)
{
    kj_budget *budget = find_budget();
    if (budget && budget->is_stopped)
        return NULL;
    if (!budget || !budget->counts)
        return kj_reallocate(memory, bytes);
    int64_t room = budget->room + (int64_t)malloc_usable_size(memory);
    if (room < 0 || bytes > (uint64_t)room) {
        budget->is_spent = true;
        return NULL;
    }
    memory = kj_reallocate(memory, bytes);
    if (memory)
        budget->room = room - (int64_t)malloc_usable_size(memory);
    return memory;
}

void *kj_allocate(size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes))
        return NULL;
    void *memory = kj_resize(NULL, bytes ? bytes : 1);
    return memory ? memset(memory, 0, bytes) : NULL;
}

void kj_free(void *memory)
{
    kj_budget *budget = memory ? find_budget() : NULL;
    if (budget && budget->counts)
        budget->room += (int64_t)malloc_usable_size(memory);
    free(memory);
}

void *kj_duplicate(const void *data, size_t bytes)
{
    char *copy = kj_resize(NULL, bytes + 1);
    if (!copy)
        return NULL;
    if (bytes)
        memcpy(copy, data, bytes);
    copy[bytes] = '\0';
    return copy;
}
