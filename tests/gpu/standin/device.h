/* The stand-in's device. It runs one launch at a time, block by block, and each warp up to a barrier. */
#ifndef KJ_TESTS_STANDIN_DEVICE_H
#define KJ_TESTS_STANDIN_DEVICE_H

#include "tests/gpu/standin/ptx.h"

/* A test reads and sets these, as the symbol `standin`. */
typedef struct controls {
    uint64_t memory_bytes;
    uint64_t failing_call; /* the value of `calls` at which one fails */
    /* Only block 0, the last and the powers of two run, and memory starts as zeros. Addresses are linear in
     * the block's number, so that checks the addresses of a launch too large to run. */
    uint64_t samples_blocks;
    uint64_t only_counts; /* no kernel runs, and the host receives zeros */
    uint64_t stream;      /* work on any other counts as stray */

    uint64_t calls, launches, stray_work, allocated_bytes, bytes_to_device, bytes_to_host;
    uint64_t synchronisations, allocations, pageable_bytes; /* of those to the device */
    uint64_t unfinished; /* launches and copies since the last synchronisation */
    uint64_t shared_accesses, bank_conflicts;
    /* Of the allocation that a kernel's first parameter is in: what warps asked for, the lines of 128 bytes
     * that held it, and the highest offset. */
    uint64_t state_bytes, state_lines, state_reach;
} controls;

extern __attribute__((visibility("default"))) controls standin;

/* Who last wrote and read a word of 4 bytes: each is a time, above a thread's number. */
typedef struct shadow {
    uint64_t written, read;
} shadow;

typedef struct allocation {
    uint64_t address, bytes; /* the host faults if it touches that address */
    char *data;
    shadow *shadows;
} allocation;

allocation *allocate_memory(uint64_t bytes);
/* Of the host. NULL if there is no room. */
void *pin_memory(uint64_t bytes);
bool free_memory(uint64_t address);
/* NULL if the address is in none. It lasts until the next allocation or release. */
allocation *find_memory(uint64_t address);
bool copy_memory(uint64_t to, uint64_t from, uint64_t bytes);

/* Time advances at each launch, block and barrier. */
typedef struct moment {
    uint64_t launch, block, now;
    const kernel *k;
    allocation shared;
    const allocation *state;
} moment;

/* A warp's load or store. Returns what is wrong with it, and for which lane, or NULL. */
const char *access_memory(const moment *m, const instruction *in, uint32_t first_thread, uint32_t mask,
                          const lanes *addresses, lanes *values, uint32_t *lane);
/* It takes three sources, whether it needs them or not. */
void compute(const instruction *in, const lanes *const *sources, lanes *restrict results);
bool run_kernel(kernel *k, uint32_t blocks, uint32_t threads, uint32_t shared_bytes, void **arguments);

#endif
