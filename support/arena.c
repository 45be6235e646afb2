#include "support/arena.h"

#include <stdint.h>
#include <string.h>

#include "support/memory.h"

enum { BLOCK_BYTES = 1 << 14, ALIGNMENT = 8 };

typedef struct kj_arena_block {
    struct kj_arena_block *previous;
    size_t capacity;
    _Alignas(ALIGNMENT) char data[];
} block;

void *kj_arena_allocate(kj_arena *arena, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2)
        return NULL;
    bytes = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (!arena->top.block || arena->top.block->capacity - arena->top.used < bytes) {
        block *fresh = arena->spare;
        if (fresh && fresh->capacity >= bytes) {
            arena->spare = NULL;
        } else {
            size_t capacity = bytes > BLOCK_BYTES ? bytes : BLOCK_BYTES;
            fresh = kj_resize(NULL, sizeof *fresh + capacity);
            if (!fresh)
                return NULL;
            fresh->capacity = capacity;
        }
        fresh->previous = arena->top.block;
        arena->top = (kj_arena_mark){fresh, 0};
    }
    void *memory = arena->top.block->data + arena->top.used;
    arena->top.used += bytes;
    return memset(memory, 0, bytes);
}

void kj_arena_rewind(kj_arena *arena, kj_arena_mark mark)
{
    while (arena->top.block != mark.block) {
        block *dead = arena->top.block;
        arena->top.block = dead->previous;
        kj_free(arena->spare);
        arena->spare = dead;
    }
    arena->top.used = mark.used;
}

void kj_arena_release(kj_arena *arena)
{
    kj_arena_rewind(arena, (kj_arena_mark){0});
    kj_free(arena->spare);
    arena->spare = NULL;
}
