/* What each instruction computes, as NVIDIA's manual of PTX defines it. */
#include <math.h>
#include <string.h>

#include "support/bits.h"
#include "tests/gpu/standin/device.h"

#define EACH(value) \
    for (size_t i = 0; i < LANES; i++) \
        r[i] = (value); \
    break

static double real_of(uint64_t bits, bool single)
{
    float narrow;
    double wide;
    memcpy(&narrow, &(uint32_t){(uint32_t)bits}, sizeof narrow);
    memcpy(&wide, &bits, sizeof wide);
    return single ? narrow : wide;
}

/* A sum or product of floats that is made in double and rounded again is the same as one made in single. */
static uint64_t bits_of(double value, bool single)
{
    uint32_t narrow;
    uint64_t wide;
    memcpy(&narrow, &(float){(float)value}, sizeof narrow);
    memcpy(&wide, &value, sizeof wide);
    return single ? narrow : wide;
}

static uint64_t fused(uint64_t a, uint64_t b, uint64_t c, bool single)
{
    double x = real_of(a, single), y = real_of(b, single), z = real_of(c, single);
    return bits_of(single ? fmaf((float)x, (float)y, (float)z) : fma(x, y, z), single);
}

static uint32_t order_reals(double a, double b)
{
    return a < b ? LESS : a > b ? GREATER : a == b ? EQUAL : UNORDERED;
}

static uint64_t extend(uint64_t value, type t)
{
    uint64_t sign = t.kind == 's' ? kj_bit(t.bits - 1) : 0;
    return ((value & (UINT64_MAX >> (64 - t.bits))) ^ sign) - sign;
}

static uint32_t order_integers(uint64_t a, uint64_t b, type t)
{
    uint64_t bias = t.kind == 's' ? kj_bit(63) : 0, x = extend(a, t) ^ bias, y = extend(b, t) ^ bias;
    return x < y ? LESS : x > y ? GREATER : EQUAL;
}

static uint64_t shift_right(uint64_t value, uint32_t count, type t)
{
    uint64_t fill = t.kind == 's' ? -(extend(value, t) >> 63) : 0;
    return (count < 64 ? (extend(value, t) ^ fill) >> count : 0) ^ fill;
}

static uint64_t field(uint64_t value, uint8_t start, uint8_t length, type t)
{
    return length ? extend(shift_right(value, start, t), (type){t.kind, KJ_MIN(length, t.bits)}) : 0;
}

static void compute_reals(const instruction *in, const uint64_t *a, const uint64_t *b, const uint64_t *c,
                          uint64_t *restrict r)
{
    bool single = in->type.bits == 32;
    switch (in->op) {
    case OP_CONVERT: EACH(bits_of(real_of(a[i], in->source.bits == 32), single));
    case OP_COMPARE: EACH((order_reals(real_of(a[i], single), real_of(b[i], single)) & in->comparison) != 0);
    case OP_ADD: EACH(bits_of(real_of(a[i], single) + real_of(b[i], single), single));
    case OP_SUBTRACT: EACH(bits_of(real_of(a[i], single) - real_of(b[i], single), single));
    case OP_MULTIPLY: EACH(bits_of(real_of(a[i], single) * real_of(b[i], single), single));
    case OP_NEGATE: EACH(a[i] ^ kj_bit(in->type.bits - 1));
    case OP_RECIPROCAL: EACH(bits_of(1 / real_of(a[i], single), single));
    case OP_ROOT: EACH(bits_of(sqrt(real_of(a[i], single)), single));
    case OP_ROUND: EACH(bits_of(nearbyint(real_of(a[i], single)), single));
    default: EACH(fused(a[i], b[i], c[i], single));
    }
}

static void compute_bits(const instruction *in, const uint64_t *a, const uint64_t *b, const uint64_t *c,
                         uint64_t *restrict r)
{
    type t = in->type, half = {'b', KJ_MAX(t.bits / 2, 1)};
    switch (in->op) {
    case OP_PACK: EACH(extend(a[i], half) | b[i] << half.bits);
    case OP_CONVERT: EACH(extend(a[i], in->source));
    case OP_SELECT: EACH(b[i] ^ ((a[i] ^ b[i]) & -(c[i] & 1)));
    case OP_COMPARE: EACH((order_integers(a[i], b[i], t) & in->comparison) != 0);
    case OP_ADD: EACH(a[i] + b[i]);
    case OP_SUBTRACT: EACH(a[i] - b[i]);
    case OP_MULTIPLY: EACH(extend(a[i], t) * extend(b[i], t));
    case OP_MULTIPLY_ADD: EACH(extend(a[i], t) * extend(b[i], t) + c[i]);
    case OP_NEGATE: EACH(-a[i]);
    case OP_MINIMUM: EACH(KJ_MIN(extend(a[i], t), extend(b[i], t)));
    case OP_MAXIMUM: EACH(KJ_MAX(extend(a[i], t), extend(b[i], t)));
    case OP_AND: EACH(a[i] & b[i]);
    case OP_OR: EACH(a[i] | b[i]);
    case OP_XOR: EACH(a[i] ^ b[i]);
    case OP_NOT: EACH(~a[i]);
    case OP_LEFT: EACH((uint32_t)b[i] < 64 ? a[i] << (uint32_t)b[i] : 0);
    case OP_RIGHT: EACH(shift_right(a[i], (uint32_t)b[i], t));
    case OP_FIELD: EACH(field(a[i], (uint8_t)b[i], (uint8_t)c[i], t));
    case OP_COUNT: EACH(kj_count_bits(extend(a[i], t)));
    case OP_SHUFFLE: EACH(a[(i ^ b[i]) % LANES]);
    default: EACH(a[i]);
    }
}

void compute(const instruction *in, const lanes *const *sources, lanes *restrict results)
{
    uint32_t bits = in->wide ? 2 * in->type.bits : in->type.bits;
    bool real = in->type.kind == 'f' && in->op != OP_MOVE && in->op != OP_SELECT;
    (real ? compute_reals : compute_bits)(in, sources[0]->of, sources[1]->of, sources[2]->of, results[0].of);
    if (in->op == OP_UNPACK) {
        bits /= 2;
        for (size_t i = 0; i < LANES; i++)
            results[1].of[i] = results[0].of[i] >> bits;
    }
    for (size_t i = 0; bits < 64 && i < LANES; i++)
        results[0].of[i] &= kj_bit(bits) - 1;
}
