/* A stage's sweeps while their turns are being shared among threads. Any basis of a sweep's loop visits the
 * same points, and any invertible linear map of the scratch buffer holds the same amplitudes. Those two
 * freedoms are spent on memory: neighbouring threads fill whole lines of the state, and all the banks of
 * shared memory. */
#ifndef KJ_BACKENDS_GPU_TURNS_H
#define KJ_BACKENDS_GPU_TURNS_H

#include "execute/plan.h"

enum {
    KJ_LINE_BYTES = 128, /* of global memory, and of one row of the 32 banks */
    KJ_MAX_BANK_BITS = 4,
    KJ_MAX_TURN_BITS = 16,
};

enum { KJ_LOADED, KJ_STORED, KJ_KEPT, KJ_SELECTOR, KJ_POINT_WORDS };

/* Where a point is loaded from and stored to in the state, in bytes; its index in the scratch buffer; and its
 * selector. */
typedef struct kj_turn_point {
    uint64_t words[KJ_POINT_WORDS];
} kj_turn_point;

/* Each bit of an index's bank is its parity under a row. The index's `other` bits go above those. */
typedef struct kj_skew {
    uint64_t rows[KJ_MAX_BANK_BITS], other;
    uint32_t bank_bits;
} kj_skew;

typedef struct kj_turns {
    const kj_sweep *sweep; /* NULL if it only copies */
    kj_place source, destination;
    uint32_t register_bits, births, thread_bits;
    bool moves;
    kj_skew loads, stores;
    kj_turn_point origin, registers[KJ_MAX_REGISTER_BITS], threads[KJ_MAX_TURN_BITS], tiles[64];
} kj_turns;

static inline void kj_turn_point_add(kj_turn_point *sum, const kj_turn_point *step)
{
    for (int word = 0; word < KJ_POINT_WORDS; word++)
        sum->words[word] ^= step->words[word];
}

/* `word` is KJ_LOADED or KJ_STORED. Orders the threads by that address. If their registers would still split
 * lines of the state, it leaves that to a new sweep, `copy`, and returns true. */
bool kj_coalesce(kj_turns *turns, int word, uint32_t most_thread_bits, kj_turns *copy);
/* Chooses the skews, and the order of the threads of the sweeps that do not touch the state. */
void kj_spread_over_banks(kj_turns *sweeps, size_t count, uint32_t scratch_bits, uint32_t bank_bits);
uint64_t kj_skew_apply(const kj_skew *skew, uint64_t index);

#endif
