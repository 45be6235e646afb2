/* What gathers while a program is compiled ahead of time: C source for its data, and objects for its kernels.
 * The source is of runtime/aot/library/library.h. */
#ifndef KJ_BACKENDS_FREEZER_H
#define KJ_BACKENDS_FREEZER_H

#include "support/table.h"
#include "support/text.h"

#if defined(__aarch64__)
#define KJ_ARCHITECTURE "aarch64"
#else
#define KJ_ARCHITECTURE "x86_64"
#endif

/* Writers do not check each step: `source.failed` records that memory ran out. */
typedef struct kj_freezer {
    const char *prefix; /* goes before each kj_ symbol, so that several libraries can share a program */
    kj_text source;
    uint32_t arrays, plans; /* defined so far, as array_N and plan_N */
    kj_table kernels;       /* by shape; plans share them */
    KJ_ARRAY(kj_text) objects;

    /* The backend sets these. */
    const char *architecture; /* x86_64 or aarch64 */
    uint32_t level;           /* of x86-64 that the kernels need, from 1 to 4; otherwise 0 */
    char variant[32];         /* of the executor */
} kj_freezer;

/* Defines an array that holds these bytes, and returns its number. Every target lays out our structs alike.
 */
uint32_t kj_freeze_array(kj_freezer *freezer, const void *data, size_t bytes);
void kj_freezer_release(kj_freezer *freezer);

#endif
