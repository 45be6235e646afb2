/* Sines and cosines of half angles, a vector at a time, to within two units in the last place. */
#include "execute/interpret/vector.h"

typedef double angle_vector __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(double)), may_alias));
typedef uint64_t angle_bits __attribute__((vector_size(VECTOR_BYTES)));

static void trigonometry(const double *angles, double *cosines, double *sines, size_t count)
{
    /* Pi/2 in three parts. The first two have 33 bits, so their products with the quadrant are exact. */
    const double high = 1.57079632673412561417, middle = 6.07710050630396597660e-11,
                 low = 2.02226624879595063154e-21;
    const double rounder = 0x1.8p52, largest = 1e6;
    angle_bits too_large = {0};
    for (size_t i = 0; i < count; i += VECTOR_BYTES / sizeof(double)) {
        angle_vector half = *(const angle_vector *)(angles + i) * 0.5;
        too_large |= (angle_bits)(half * half > largest * largest);
        angle_vector shifted = half * (2 / KJ_PI) + rounder, quadrant = shifted - rounder;
        angle_vector x = half - quadrant * high - quadrant * middle - quadrant * low, y = x * x;
        /* Taylor's series. */
        angle_vector odd = y * (1.0 / 355687428096000) - 1.0 / 1307674368000;
        angle_vector even = y * (1.0 / 20922789888000) - 1.0 / 87178291200;
        odd =
            (((((odd * y + 1.0 / 6227020800) * y - 1.0 / 39916800) * y + 1.0 / 362880) * y - 1.0 / 5040) * y +
             1.0 / 120) *
                y -
            1.0 / 6;
        even = (((((even * y + 1.0 / 479001600) * y - 1.0 / 3628800) * y + 1.0 / 40320) * y - 1.0 / 720) * y +
                1.0 / 24) *
                   y -
               0.5;
        angle_bits sine = (angle_bits)(odd * y * x + x), cosine = (angle_bits)(even * y + 1);
        angle_bits turns = (angle_bits)shifted, exchanged = (sine ^ cosine) & -(turns & 1);
        *(angle_vector *)(sines + i) = (angle_vector)(sine ^ exchanged ^ (turns >> 1) << 63);
        *(angle_vector *)(cosines + i) = (angle_vector)(cosine ^ exchanged ^ ((turns + 1) >> 1) << 63);
    }
    bool any = false;
    for (size_t lane = 0; lane < VECTOR_BYTES / sizeof(double); lane++)
        any |= too_large[lane] != 0;
    for (size_t i = 0; any && i < count; i++) {
        if (fabs(angles[i] / 2) > largest) {
            sines[i] = sin(angles[i] / 2);
            cosines[i] = cos(angles[i] / 2);
        }
    }
}
