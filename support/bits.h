/* Sets of up to 64 qubits or index bits, as masks. */
#ifndef KJ_SUPPORT_BITS_H
#define KJ_SUPPORT_BITS_H

#include <stdint.h>

#define KJ_MIN(a, b) ((a) < (b) ? (a) : (b))
#define KJ_MAX(a, b) ((a) > (b) ? (a) : (b))

/* Runs the next statement with `index` at each set bit of `mask`, from the lowest. */
#define KJ_EACH_BIT(index, mask) \
    for (uint64_t index##_rest = (mask), index; index##_rest && (index = kj_lowest(index##_rest), 1); \
         index##_rest &= index##_rest - 1)

static inline uint64_t kj_bit(uint64_t index)
{
    return (uint64_t)1 << (index & 63);
}

/* The lowest `count` bits, for a count below 64. */
static inline uint64_t kj_low_bits(uint64_t count)
{
    return kj_bit(count) - 1;
}

static inline unsigned kj_count_bits(uint64_t mask)
{
    return (unsigned)__builtin_popcountll(mask);
}

static inline unsigned kj_parity(uint64_t mask)
{
    return (unsigned)__builtin_parityll(mask);
}

/* These two need a mask that is not empty. */
static inline unsigned kj_lowest(uint64_t mask)
{
    return (unsigned)__builtin_ctzll(mask);
}

static inline unsigned kj_highest(uint64_t mask)
{
    return 63 - (unsigned)__builtin_clzll(mask);
}

/* The bits that number `count` things, for a count from 1 to 2^63. */
static inline unsigned kj_ceil_log2(uint64_t count)
{
    return kj_highest(2 * count - 1);
}

/* Packs the bits of `value` under `mask` into the low bits. */
static inline uint64_t kj_extract_bits(uint64_t value, uint64_t mask)
{
    uint64_t packed = 0;
    for (uint64_t place = 1; mask; mask &= mask - 1, place <<= 1)
        packed |= value & mask & -mask ? place : 0;
    return packed;
}

/* Spreads the low bits of `packed` over the bits of `mask`. */
static inline uint64_t kj_deposit_bits(uint64_t packed, uint64_t mask)
{
    uint64_t value = 0;
    for (; packed && mask; mask &= mask - 1, packed >>= 1)
        value |= packed & 1 ? mask & -mask : 0;
    return value;
}

/* The next larger subset of `mask`; 0 after the last. */
static inline uint64_t kj_next_subset(uint64_t subset, uint64_t mask)
{
    return (subset - mask) & mask;
}

#endif
