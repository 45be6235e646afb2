/* Memory for states and other large arrays. */
#ifndef KJ_RUNTIME_SYSTEM_BUFFERS_H
#define KJ_RUNTIME_SYSTEM_BUFFERS_H

#include "execute/batch.h"

/* Aligned, on huge pages if it is large, and not zeroed. NULL if memory ran out. */
void *kj_buffer_acquire(size_t bytes);
/* Accepts NULL. A few buffers are kept for reuse, since fresh pages cost more than a pass over them. */
void kj_buffer_release(void *buffer);
/* Frees those, and returns whether there were any. */
bool kj_buffers_trim(void);
/* Whether acquiring this much would reuse one. */
bool kj_buffer_is_spare(size_t bytes);

extern const kj_machine kj_this_machine;

#endif
