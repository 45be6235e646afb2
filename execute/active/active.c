/* With t Ys, (p state)[i] is (-i)^t (-1)^|i & z| state[i ^ x]. */
#include "execute/active/active.h"

#include <math.h>
#include <stddef.h>

#include "support/complex_numbers.h"

#define INLINE static inline __attribute__((always_inline))
#define KJ_JOIN(a, b) KJ_JOIN_NOW(a, b)
#define KJ_JOIN_NOW(a, b) a##_##b

enum { LEAST_RUN_BITS = 4 };

typedef enum factor_kind { REAL, IMAGINARY, COMPLEX } factor_kind;

/* `factor` includes the power of i. */
typedef struct pauli_job {
    const double complex *from, *other; /* p acts on the second, if there is one */
    double complex *to;                 /* NULL to find the moments */
    kj_moments *moments;
    uint32_t width;
    kj_small_pauli p;
    double own;
    double complex factor;
    uint32_t count; /* of phases, which it then applies in place of p */
    const uint32_t *masks;
    const double complex *turns;
} pauli_job;

/* By the low bits of z; and what multiplying by i does, once the parts are swapped. */
static const double lane_signs[4][8] = {{1, 1, 1, 1, 1, 1, 1, 1},
                                        {1, 1, -1, -1, 1, 1, -1, -1},
                                        {1, 1, 1, 1, -1, -1, -1, -1},
                                        {1, 1, -1, -1, -1, -1, 1, 1}};
static const double part_signs[8] = {-1, 1, -1, 1, -1, 1, -1, 1};

#define ENTRY run_plain
#define LANE_BITS 1
#define TARGET
#include "execute/active/loops.h"

#ifdef __x86_64__
#define ENTRY run_avx2
#define LANE_BITS 1
#define TARGET __attribute__((target("avx2,fma,popcnt")))
#include "execute/active/loops.h"

#define ENTRY run_avx512
#define LANE_BITS 2
#define TARGET __attribute__((target("avx512f,popcnt")))
#include "execute/active/loops.h"
#endif

static unsigned turns_of(kj_small_pauli p)
{
    return 3 * kj_count_bits(p.x & p.z);
}

static double complex turned(double complex value, unsigned turns)
{
    value = turns & 1 ? CMPLX(-cimag(value), creal(value)) : value;
    return turns & 2 ? -value : value;
}

static void run_job(const pauli_job *job)
{
#ifdef __x86_64__
    if (job->width > 1 && __builtin_cpu_supports("avx512f"))
        run_avx512(job);
    else if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        run_avx2(job);
    else
#endif
        run_plain(job);
}

void kj_active_apply(const double complex *from, double complex *to, uint32_t width, kj_small_pauli p,
                     double own, double complex factor)
{
    if (width)
        run_job(&(pauli_job){.from = from,
                             .to = to,
                             .width = width,
                             .p = p,
                             .own = own,
                             .factor = turned(factor, turns_of(p))});
    else
        *to = (own + factor) * *from;
}

void kj_active_phase(const double complex *from, double complex *to, uint32_t width, const uint32_t *masks,
                     const double complex *turns, uint32_t count)
{
    run_job(
        &(pauli_job){.from = from, .to = to, .width = width, .count = count, .masks = masks, .turns = turns});
}

void kj_active_grow(const double complex *from, double complex *to, uint32_t width, double zero,
                    double complex one)
{
    kj_active_apply(from, to + kj_bit(width), width, (kj_small_pauli){0}, 0, one);
    kj_active_apply(from, to, width, (kj_small_pauli){0}, 0, zero);
}

kj_moments kj_active_weigh(const double complex *state, uint32_t width, kj_small_pauli p)
{
    kj_moments moments = {0};
    if (width)
        run_job(&(pauli_job){
            .from = state, .moments = &moments, .width = width, .p = p, .factor = turned(1, turns_of(p))});
    else
        moments.norm = moments.mean = creal(*state) * creal(*state) + cimag(*state) * cimag(*state);
    return moments;
}

void kj_active_collapse(const double complex *from, double complex *to, uint32_t width, kj_small_pauli p,
                        bool outcome, double weight)
{
    size_t pivot = kj_bit(kj_active_pivot(p)), kept = outcome ? pivot : 0;
    unsigned turns = turns_of(p) + 2U * outcome;
    double scale = 1 / sqrt(p.x ? 2 * weight : weight);
    const double signs[] = {scale, -scale};
    /* Where the pivot is high, each run of amplitudes below it is combined with another as a whole. */
    uint32_t low = kj_active_pivot(p);
    for (size_t i = 0, j = 0; p.x && low >= LEAST_RUN_BITS && j < kj_bit(width - 1);
         j += pivot, i += 2 * pivot)
        run_job(&(pauli_job){.from = from + (i | kept),
                             .other = from + (((i | kept) ^ p.x) & -pivot),
                             .to = to + j,
                             .width = low,
                             .p = {p.x & (uint32_t)(pivot - 1), p.z},
                             .own = scale,
                             .factor = turned(signs[kj_parity((i | kept) & p.z)], turns)});
    for (size_t i = 0, j = 0; !(p.x && low >= LEAST_RUN_BITS) && j < kj_bit(width - 1);
         j++, i = ((i | pivot) + 1) & ~pivot) {
        unsigned parity = kj_parity((i | kept) & p.z), differs = parity ^ outcome;
        if (p.x)
            to[j] = scale * from[i | kept] + signs[parity] * turned(from[(i | kept) ^ p.x], turns);
        else
            to[j] = signs[differs & outcome] * from[(i | kept) ^ (pivot & -(size_t)differs)];
    }
}
