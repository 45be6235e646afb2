/* With t Ys, (p state)[i] is (-i)^t (-1)^|i & z| state[i ^ x]. A vector is two amplitudes, so the lowest bit
 * of x swaps its halves, and an odd power of i swaps the parts of each. Each loop is compiled for those four
 * cases. */
#include "execute/active.h"

#include <math.h>
#include <stddef.h>

#include "support/complex_numbers.h"

#define INLINE static inline __attribute__((always_inline))

typedef double pair __attribute__((vector_size(32), aligned(8), may_alias));

typedef struct pauli_job {
    const pair *from;
    pair *to; /* NULL to weigh */
    size_t count, x, z;
    double own;
    pair factors[2]; /* of the swapped partner, by parity */
    double *sums;    /* the squared norm and the mean */
} pauli_job;

/* A macro, since passing a wide vector depends on the target. */
#define SWAPPED(v, swaps) ((pair){(v)[0 ^ (swaps)], (v)[1 ^ (swaps)], (v)[2 ^ (swaps)], (v)[3 ^ (swaps)]})

INLINE void rotate(const pauli_job *job, unsigned swaps)
{
    const pair *from = job->from, factors[] = {job->factors[0], job->factors[1]};
    pair *to = job->to;
    size_t x = job->x, z = job->z, count = job->count, high = x ? kj_bit(kj_highest(x)) : 0;
    double own = job->own;
    if (!x) {
        for (size_t i = 0; i < count; i++)
            to[i] = own * from[i] + factors[kj_parity(i & z)] * SWAPPED(from[i], swaps);
        return;
    }
    unsigned apart = kj_parity(x & z);
    for (size_t i = 0; i < count; i = ((i | high) + 1) & ~high) {
        pair a = from[i], b = from[i ^ x];
        unsigned parity = kj_parity(i & z);
        to[i] = own * a + factors[parity] * SWAPPED(b, swaps);
        to[i ^ x] = own * b + factors[parity ^ apart] * SWAPPED(a, swaps);
    }
}

/* A pair of amplitudes gives the same term from either end. */
INLINE void weigh(const pauli_job *job, unsigned swaps)
{
    size_t x = job->x, z = job->z, high = x ? kj_bit(kj_highest(x)) : 0;
    pair norm = {0}, mean = {0};
    for (size_t i = 0; i < job->count; i = ((i | high) + 1) & ~high) {
        pair a = job->from[i], b = job->from[i ^ x];
        norm += a * a + b * b;
        mean += a * job->factors[kj_parity(i & z)] * SWAPPED(b, swaps);
    }
    job->sums[0] = (norm[0] + norm[1] + norm[2] + norm[3]) * (x ? 1 : 0.5);
    job->sums[1] = (mean[0] + mean[1] + mean[2] + mean[3]) * (x ? 2 : 1);
}

INLINE void run_case(const pauli_job *job, unsigned swaps)
{
    if (job->to)
        rotate(job, swaps);
    else
        weigh(job, swaps);
}

INLINE void run_job(const pauli_job *job, unsigned swaps)
{
    switch (swaps) {
    case 0: run_case(job, 0); break;
    case 1: run_case(job, 1); break;
    case 2: run_case(job, 2); break;
    default: run_case(job, 3);
    }
}

#ifdef __x86_64__
__attribute__((target("avx2,popcnt"))) static void run_wide(const pauli_job *job, unsigned swaps)
{
    run_job(job, swaps);
}
#endif

/* The partner's factor is `scale` i^turns. */
static void dispatch(pauli_job *job, uint32_t width, kj_small_pauli p, unsigned turns, double scale)
{
    double real = turns & 2 ? -scale : scale, first = turns & 1 ? -real : real, odd = p.z & 1 ? -1 : 1;
    unsigned swaps = (turns & 1) | (p.x & 1) << 1;
    job->count = kj_bit(width - 1);
    job->x = p.x >> 1;
    job->z = p.z >> 1;
    job->factors[0] = (pair){first, real, odd * first, odd * real};
    job->factors[1] = -job->factors[0];
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) {
        run_wide(job, swaps);
        return;
    }
#endif
    run_job(job, swaps);
}

static unsigned turns_of(kj_small_pauli p)
{
    return 3 * kj_count_bits(p.x & p.z);
}

void kj_active_rotate(const double complex *from, double complex *to, uint32_t width, kj_small_pauli p,
                      double complex rotor)
{
    double cosine = creal(rotor), sine = cimag(rotor);
    if (!(p.x >> width)) {
        pauli_job job = {.from = (const pair *)from, .to = (pair *)to, .own = cosine};
        dispatch(&job, width, p, turns_of(p) + 3, sine);
        return;
    }
    size_t count = kj_bit(width);
    for (size_t i = 0; i < count; i++) {
        double complex value = from[i];
        to[count + i] = sine * (p.z ? value : CMPLX(cimag(value), -creal(value)));
        to[i] = cosine * value;
    }
}

void kj_active_weigh(const double complex *state, uint32_t width, kj_small_pauli p, double weights[2])
{
    double sums[2];
    pauli_job job = {.from = (const pair *)state, .sums = sums};
    dispatch(&job, width, p, turns_of(p), 1);
    weights[0] = (sums[0] + sums[1]) / 2;
    weights[1] = (sums[0] - sums[1]) / 2;
}

void kj_active_collapse(const double complex *from, double complex *to, uint32_t width, kj_small_pauli p,
                        bool outcome, double weight)
{
    size_t pivot = kj_bit(kj_active_pivot(p)), kept = outcome ? pivot : 0;
    unsigned turns = turns_of(p) + 2U * outcome;
    double scale = 1 / sqrt(p.x ? 2 * weight : weight);
    const double signs[] = {scale, -scale, scale, -scale};
    for (size_t i = 0, j = 0; j < kj_bit(width - 1); j++, i = ((i | pivot) + 1) & ~pivot) {
        unsigned parity = kj_parity((i | kept) & p.z);
        if (p.x) {
            double complex partner = from[(i | kept) ^ p.x];
            partner = turns & 1 ? CMPLX(-cimag(partner), creal(partner)) : partner;
            to[j] = scale * from[i | kept] + signs[parity + (turns >> 1 & 1)] * partner;
        } else {
            unsigned differs = parity ^ outcome;
            to[j] = signs[differs & outcome] * from[(i | kept) ^ (pivot & -(size_t)differs)];
        }
    }
}
