/* The loops of active.c, for vectors of 2^LANE_BITS amplitudes. It defines the function ENTRY, for a TARGET.
 *
 * The low bits of x permute a vector's amplitudes, and a factor of i swaps the parts of each. Each loop is
 * compiled for every case of those. */
#define NAMED(name) KJ_JOIN(name, ENTRY)
#define PARTS (2 << LANE_BITS)
#if LANE_BITS == 1
#define PERMUTED(v, k) ((NAMED(lanes)){(v)[0 ^ (k)], (v)[1 ^ (k)], (v)[2 ^ (k)], (v)[3 ^ (k)]})
#else
#define PERMUTED(v, k) \
    ((NAMED(lanes)){(v)[0 ^ (k)], (v)[1 ^ (k)], (v)[2 ^ (k)], (v)[3 ^ (k)], (v)[4 ^ (k)], (v)[5 ^ (k)], \
                    (v)[6 ^ (k)], (v)[7 ^ (k)]})
#endif

typedef double NAMED(lanes) __attribute__((vector_size(8 * PARTS), aligned(8), may_alias));

/* The job's factor times p, on the vector at the other end of x. `factors` is real, and then imaginary. */
#define PARTNER(v, factors) \
    (kind == REAL        ? (factors)[0] * PERMUTED(v, swaps) \
     : kind == IMAGINARY ? (factors)[1] * PERMUTED(v, swaps ^ 1) \
                         : (factors)[0] * PERMUTED(v, swaps) + (factors)[1] * PERMUTED(v, swaps ^ 1))

TARGET INLINE void NAMED(loop)(const pauli_job *job, unsigned swaps, factor_kind kind)
{
    const NAMED(lanes) *from = (const NAMED(lanes) *)job->from;
    NAMED(lanes) *to = (NAMED(lanes) *)job->to, factors[2][2], norm = {0}, mean = {0};
    size_t x = job->p.x >> LANE_BITS, z = job->p.z >> LANE_BITS, count = kj_bit(job->width - LANE_BITS);
    size_t high = x ? kj_bit(kj_highest(x)) : 0, apart = kj_parity(x & z);
    double own = job->own;
    NAMED(lanes) signs = *(const NAMED(lanes) *)lane_signs[job->p.z & kj_low_bits(LANE_BITS)];
    factors[0][0] = creal(job->factor) * signs;
    factors[0][1] = cimag(job->factor) * signs * *(const NAMED(lanes) *)part_signs;
    factors[1][0] = -factors[0][0];
    factors[1][1] = -factors[0][1];
    if (!to) { /* A pair of amplitudes gives the same term from either end. */
        for (size_t i = 0; i < count; i = ((i | high) + 1) & ~high) {
            NAMED(lanes) a = from[i], b = from[i ^ x];
            norm += a * a + b * b;
            mean += a * PARTNER(b, factors[kj_parity(i & z)]);
        }
        for (unsigned i = 0; job->moments && i < PARTS; i++) {
            job->moments->norm += norm[i] * (x ? 1 : 0.5);
            job->moments->mean += mean[i] * (x ? 2 : 1);
        }
    } else if (job->other || !x) {
        const NAMED(lanes) *other = job->other ? (const NAMED(lanes) *)job->other : from;
        for (size_t i = 0; i < count; i++) {
            NAMED(lanes) b = other[i ^ x];
            to[i] = own * from[i] + PARTNER(b, factors[kj_parity(i & z)]);
        }
    } else {
        for (size_t i = 0; i < count; i = ((i | high) + 1) & ~high) {
            NAMED(lanes) a = from[i], b = from[i ^ x];
            size_t parity = kj_parity(i & z);
            to[i] = own * a + PARTNER(b, factors[parity]);
            to[i ^ x] = own * b + PARTNER(a, factors[parity ^ apart]);
        }
    }
}

TARGET INLINE void NAMED(by_kind)(const pauli_job *job, unsigned swaps)
{
    if (cimag(job->factor) == 0)
        NAMED(loop)(job, swaps, REAL);
    else if (creal(job->factor) == 0)
        NAMED(loop)(job, swaps, IMAGINARY);
    else
        NAMED(loop)(job, swaps, COMPLEX);
}

/* A table has the product of the phases for each pattern of their parities. Counting up changes the pattern
 * by what depends only on the number of carries. */
TARGET INLINE void NAMED(phase)(const pauli_job *job)
{
    const NAMED(lanes) *from = (const NAMED(lanes) *)job->from;
    NAMED(lanes) *to = (NAMED(lanes) *)job->to, table[1 << KJ_MAX_PHASES][2];
    uint8_t changes[32] = {0};
    table[0][0] = (NAMED(lanes)){0} + 1;
    table[0][1] = (NAMED(lanes)){0};
    for (uint32_t k = 0; k < job->count; k++) {
        double cosine = creal(job->turns[k]);
        const NAMED(lanes) *signs = (const NAMED(lanes) *)lane_signs[job->masks[k] & kj_low_bits(LANE_BITS)];
        const NAMED(lanes) sine = cimag(job->turns[k]) * *signs * *(const NAMED(lanes) *)part_signs;
        for (uint32_t i = 0; i < 1U << k; i++) {
            NAMED(lanes) real = table[i][0], imaginary = table[i][1];
            table[i][0] = cosine * real + sine * imaginary;
            table[i][1] = cosine * imaginary - sine * real;
            table[i | 1U << k][0] = cosine * real - sine * imaginary;
            table[i | 1U << k][1] = cosine * imaginary + sine * real;
        }
        for (uint32_t carries = 0; carries + LANE_BITS < job->width; carries++)
            changes[carries] |=
                (uint8_t)(kj_parity(job->masks[k] >> LANE_BITS & kj_low_bits(carries + 1)) << k);
    }
    for (size_t i = 0, pattern = 0, count = kj_bit(job->width - LANE_BITS); i < count;
         pattern ^= changes[kj_lowest(++i)]) {
        NAMED(lanes) a = from[i];
        to[i] = table[pattern][0] * a + table[pattern][1] * PERMUTED(a, 1);
    }
}

TARGET static void ENTRY(const pauli_job *job)
{
    if (job->count) {
        NAMED(phase)(job);
        return;
    }
    switch (job->p.x & kj_low_bits(LANE_BITS)) {
    case 0: NAMED(by_kind)(job, 0); break;
#if LANE_BITS == 2
    case 2: NAMED(by_kind)(job, 4); break;
    case 3: NAMED(by_kind)(job, 6); break;
#endif
    default: NAMED(by_kind)(job, 2);
    }
}

#undef PARTNER
#undef PERMUTED
#undef PARTS
#undef NAMED
#undef ENTRY
#undef LANE_BITS
#undef TARGET
