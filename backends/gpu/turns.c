/* Both problems are linear algebra over GF(2), since an address is the XOR of a step for each set bit of the
 * thread's number.
 *
 * Coalescing. Gaussian elimination orders the threads' steps so that the low bits of the number move within a
 * line: the steps (144, 16, 32) in bytes become (16, 32, 128). If a register's step is needed to fill a line,
 * no order of the threads will do, and a sweep that only copies is added.
 *
 * Bank conflicts. Eight threads with amplitudes of 16 bytes are served at once, if they are in eight
 * different banks. Were the bank the low three bits of the index, threads at the indices 0, 8, ..., 56 would
 * all meet in one. A skew makes each bit of the bank a parity of the index. With the rows 0b001001, 0b010010
 * and 0b100100, those threads are in eight banks, and so are those of another sweep at 0, 1, ..., 7. */
#include "backends/gpu/turns.h"

#include <string.h>

#include "support/bits.h"

enum { MAX_SHARING_SWEEPS = 64 };

static void exchange(kj_turn_point *a, kj_turn_point *b)
{
    kj_turn_point saved = *a;
    *a = *b;
    *b = saved;
}

/* Makes the basis ascend, each vector with a highest bit that no other has. Returns how many stay in a line.
 */
static uint32_t order_by(kj_turn_point *basis, uint32_t count, int word)
{
    uint32_t within = 0;
    for (uint32_t end = count; end--;) {
        for (uint32_t i = 0; i < end; i++)
            if (basis[i].words[word] > basis[end].words[word])
                exchange(&basis[i], &basis[end]);
        uint32_t pivot = kj_highest(basis[end].words[word]);
        for (uint32_t i = 0; i < count; i++)
            if (i != end && basis[i].words[word] >> pivot & 1)
                kj_turn_point_add(&basis[i], &basis[end]);
        within += kj_bit(pivot) < KJ_LINE_BYTES;
    }
    return within;
}

bool kj_coalesce(kj_turns *turns, int word, uint32_t most_thread_bits, kj_turns *copy)
{
    kj_turn_point all[KJ_MAX_TURN_BITS + KJ_MAX_REGISTER_BITS];
    uint32_t count = turns->thread_bits;
    memcpy(all, turns->threads, count * sizeof *all);
    for (uint32_t bit = word == KJ_LOADED ? turns->births : 0; bit < turns->register_bits; bit++)
        all[count++] = turns->registers[bit];
    if (order_by(turns->threads, turns->thread_bits, word) == order_by(all, count, word))
        return false;
    *copy = (kj_turns){.source = word == KJ_LOADED ? KJ_STATE : KJ_SCRATCH,
                       .destination = word == KJ_LOADED ? KJ_SCRATCH : KJ_STATE,
                       .thread_bits = KJ_MIN(count, most_thread_bits),
                       .origin = turns->origin};
    copy->register_bits = count - copy->thread_bits;
    memcpy(copy->threads, all, copy->thread_bits * sizeof *all);
    memcpy(copy->registers, all + copy->thread_bits, copy->register_bits * sizeof *all);
    memcpy(copy->tiles, turns->tiles, sizeof copy->tiles);
    *(word == KJ_LOADED ? &turns->source : &turns->destination) = KJ_SCRATCH;
    return true;
}

/* Threads that are served at once are chosen from a space, so a skew's rows must be independent on it. */
typedef struct space {
    uint64_t basis[KJ_MAX_TURN_BITS];
    uint32_t count;
    uint64_t sums[1 << KJ_MAX_BANK_BITS]; /* of the rows so far, as they act on the basis */
} space;

static uint64_t restrict_to(const space *s, uint64_t row)
{
    uint64_t image = 0;
    for (uint32_t i = 0; i < s->count; i++)
        image |= (uint64_t)kj_parity(row & s->basis[i]) << i;
    return image;
}

static bool is_independent(const space *spaces, size_t count, uint32_t rows, uint64_t row)
{
    for (const space *s = spaces; s < spaces + count; s++) {
        uint64_t image = restrict_to(s, row);
        for (uint32_t i = 0; rows < s->count && i < 1U << rows; i++)
            if (s->sums[i] == image)
                return false;
    }
    return true;
}

static bool touches_state(const kj_turns *turns)
{
    return turns->source == KJ_STATE || turns->destination == KJ_STATE;
}

/* The first sweep's threads are already in order. It cannot fail for two sweeps: each rules out a proper
 * subspace of rows, and no vector space is the union of two. */
static bool find_skew(const kj_turns *sweeps, size_t count, uint32_t scratch_bits, kj_skew *skew)
{
    space spaces[MAX_SHARING_SWEEPS + 1];
    for (size_t i = 0; i <= count; i++) {
        space *s = &spaces[i];
        *s = (space){.count = i == count ? scratch_bits : sweeps[i].thread_bits};
        if (i < count && (!i || touches_state(&sweeps[i])))
            s->count = KJ_MIN(s->count, skew->bank_bits);
        for (uint32_t bit = 0; bit < s->count; bit++)
            s->basis[bit] = i == count ? kj_bit(bit) : sweeps[i].threads[bit].words[KJ_KEPT];
    }
    skew->other = kj_low_bits(scratch_bits);
    for (uint32_t rows = 0; rows < skew->bank_bits; rows++) {
        uint64_t row = 1;
        while (!is_independent(spaces, count + 1, rows, row))
            if (++row >> scratch_bits)
                return false;
        for (space *s = spaces; s <= spaces + count; s++)
            for (uint32_t i = 0; i < 1U << rows; i++)
                s->sums[1U << rows | i] = s->sums[i] ^ restrict_to(s, row);
        skew->rows[rows] = row;
    }
    /* The lowest bits of the rows' sums are pivots, which the bank and the other bits determine. */
    for (uint32_t i = 1; i < 1U << skew->bank_bits; i++)
        skew->other &= ~kj_bit(kj_lowest(spaces[count].sums[i]));
    return true;
}

uint64_t kj_skew_apply(const kj_skew *skew, uint64_t index)
{
    uint64_t skewed = kj_extract_bits(index, skew->other) << skew->bank_bits;
    for (uint32_t i = 0; i < skew->bank_bits; i++)
        skewed |= (uint64_t)kj_parity(index & skew->rows[i]) << i;
    return skewed;
}

/* Puts first the threads that differ in their banks. */
static void order_by_bank(kj_turns *turns, const kj_skew *skew)
{
    kj_turn_point *threads = turns->threads;
    for (uint32_t bit = 0, placed = 0; bit < skew->bank_bits; bit++) {
        bool found = false;
        for (uint32_t i = placed; i < turns->thread_bits; i++) {
            if (!kj_parity(threads[i].words[KJ_KEPT] & skew->rows[bit]))
                continue;
            if (found)
                kj_turn_point_add(&threads[i], &threads[placed]);
            else
                exchange(&threads[i], &threads[placed]);
            found = true;
        }
        placed += found;
    }
}

/* As many sweeps as can share a skew do, and work in place. The last of them moves the tile to the next. */
void kj_spread_over_banks(kj_turns *sweeps, size_t count, uint32_t scratch_bits, uint32_t bank_bits)
{
    for (size_t first = 0, sharing; first + 1 < count; first += sharing - 1) {
        kj_skew skew = {.bank_bits = KJ_MIN(bank_bits, scratch_bits)};
        sharing = KJ_MIN(count - first, MAX_SHARING_SWEEPS);
        while (!find_skew(sweeps + first, sharing, scratch_bits, &skew))
            sharing = sharing / 2 + 1;
        sweeps[first].stores = skew;
        sweeps[first].destination = KJ_SCRATCH;
        sweeps[first].moves = first > 0;
        for (kj_turns *turns = sweeps + first + 1; turns < sweeps + first + sharing; turns++) {
            turns->loads = turns->stores = skew;
            if (!touches_state(turns))
                order_by_bank(turns, &skew);
        }
    }
}
