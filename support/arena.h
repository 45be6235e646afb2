/* Memory for things that die together, released from the newest back. A zeroed arena is empty. */
#ifndef KJ_SUPPORT_ARENA_H
#define KJ_SUPPORT_ARENA_H

#include <stddef.h>

typedef struct kj_arena_mark {
    struct kj_arena_block *block;
    size_t used;
} kj_arena_mark;

typedef struct kj_arena {
    kj_arena_mark top;
    struct kj_arena_block *spare; /* so that a loop across the end of a block does not allocate each time */
} kj_arena;

/* Zeroed and aligned for pointers and doubles. NULL if memory ran out. */
void *kj_arena_allocate(kj_arena *arena, size_t count, size_t size);
/* Frees all that was allocated since `mark` was the arena's top. */
void kj_arena_rewind(kj_arena *arena, kj_arena_mark mark);
void kj_arena_release(kj_arena *arena);

#endif
