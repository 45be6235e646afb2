/* The vectors of a variant, and what its parts do with them. */
#ifndef KJ_EXECUTE_INTERPRET_VECTOR_H
#define KJ_EXECUTE_INTERPRET_VECTOR_H

#define INLINE static inline __attribute__((always_inline))
#define LANES (VECTOR_BYTES / REAL_BYTES)
#define LANE_BITS __builtin_ctz(LANES)

/* The lanes that a shuffle takes for each 128 bits of its result. */
#if REAL_BYTES == 4
typedef float real;
typedef int32_t integer;
#define EVENS(i) 4 * (i), 4 * (i) + 2, LANES + 4 * (i), LANES + 4 * (i) + 2
#define ODDS(i) 4 * (i) + 1, 4 * (i) + 3, LANES + 4 * (i) + 1, LANES + 4 * (i) + 3
#define LOWS(i) 4 * (i), LANES + 4 * (i), 4 * (i) + 1, LANES + 4 * (i) + 1
#define HIGHS(i) 4 * (i) + 2, LANES + 4 * (i) + 2, 4 * (i) + 3, LANES + 4 * (i) + 3
#define NUMBERS(i) 4 * (i), 4 * (i) + 1, 4 * (i) + 2, 4 * (i) + 3
#else
typedef double real;
typedef int64_t integer;
#define EVENS(i) 2 * (i), LANES + 2 * (i)
#define ODDS(i) 2 * (i) + 1, LANES + 2 * (i) + 1
#define LOWS EVENS
#define HIGHS ODDS
#define NUMBERS(i) 2 * (i), 2 * (i) + 1
#endif
#define WORD_NUMBERS(i) 4 * (i), 4 * (i) + 1, 4 * (i) + 2, 4 * (i) + 3
#if VECTOR_BYTES == REAL_BYTES /* a GPU's thread, for which only the binder is compiled */
#define EACH_PART(part) 0
#elif VECTOR_BYTES == 16
#define EACH_PART(part) part(0)
#elif VECTOR_BYTES == 32
#define EACH_PART(part) part(0), part(1)
#else
#define EACH_PART(part) part(0), part(1), part(2), part(3)
#endif

typedef real vector __attribute__((vector_size(VECTOR_BYTES), may_alias));
typedef real unaligned __attribute__((vector_size(VECTOR_BYTES), aligned(REAL_BYTES), may_alias));
typedef integer mask __attribute__((vector_size(VECTOR_BYTES), may_alias));
typedef uint32_t words __attribute__((vector_size(VECTOR_BYTES)));
typedef double doubles
    __attribute__((vector_size(LANES * sizeof(double)), aligned(sizeof(double)), may_alias));

typedef struct __attribute__((may_alias)) pair {
    vector real, imaginary;
} pair;

INLINE vector splat(double value)
{
    return (real)value - (vector){0};
}

INLINE vector narrow(doubles value)
{
    return __builtin_convertvector(value, vector);
}

INLINE vector choose(mask where, vector chosen, vector otherwise)
{
    return (vector)(((mask)chosen & where) | ((mask)otherwise & ~where));
}

INLINE vector negate_where(mask where, vector value)
{
    return (vector)((mask)value ^ (where & (mask) - (vector){0}));
}

INLINE pair times(pair a, pair b)
{
    return (pair){a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
}

INLINE pair load_pair(const char *address, bool from_state)
{
    vector first = ((const unaligned *)address)[0], second = ((const unaligned *)address)[1];
    if (!from_state)
        return (pair){first, second};
    return (pair){__builtin_shufflevector(first, second, EACH_PART(EVENS)),
                  __builtin_shufflevector(first, second, EACH_PART(ODDS))};
}

INLINE void store_pair(char *address, pair value, bool to_state)
{
    ((unaligned *)address)[0] =
        to_state ? (vector)__builtin_shufflevector(value.real, value.imaginary, EACH_PART(LOWS)) : value.real;
    ((unaligned *)address)[1] =
        to_state ? (vector)__builtin_shufflevector(value.real, value.imaginary, EACH_PART(HIGHS))
                 : value.imaginary;
}

INLINE words lane_partners(uint32_t lanes)
{
    return (words){EACH_PART(WORD_NUMBERS)} ^ (lanes * (REAL_BYTES / 4));
}

INLINE vector permute(vector value, words partners)
{
#if defined(__clang__)
    words result = partners;
    for (int i = 0; i < VECTOR_BYTES / 4; i++)
        result[i] = ((words)value)[partners[i]];
    return (vector)result;
#else
    return (vector)__builtin_shuffle((words)value, partners);
#endif
}

INLINE pair read_partner(pair in, words partners, bool shuffles)
{
    return shuffles ? (pair){permute(in.real, partners), permute(in.imaginary, partners)} : in;
}

/* For each mask of lane bits, the lanes in which its parity is odd. */
typedef struct parities {
    mask odd[LANES];
} parities;

INLINE void find_parities(parities *p)
{
    p->odd[0] = (mask){0};
    /* Unrolled, these are constants. */
#pragma GCC unroll 16
    for (integer i = 1; i < LANES; i++)
        p->odd[i] = p->odd[i & (i - 1)] ^ (((mask){EACH_PART(NUMBERS)} & (i & -i)) != 0);
}

INLINE mask fails(const parities *p, uint32_t test, uint32_t entry)
{
    return p->odd[test % LANES] ^ -(integer)__builtin_parity(test & (entry << LANE_BITS | KJ_TEST_CONSTANT));
}

/* The lanes in which any of the tests fails. */
INLINE mask any_fails(const parities *p, const uint32_t *tests, uint32_t count, uint32_t entry)
{
    mask failed = {0};
    for (uint32_t i = 0; i < count; i++)
        failed |= fails(p, tests[i], entry);
    return failed;
}

static inline const uint32_t *tests_of(const kj_plan *plan, const kj_member *member)
{
    return member->test_count ? plan->tests.items + member->first_test : NULL;
}

#endif
