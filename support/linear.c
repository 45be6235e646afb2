#include "support/linear.h"

#include <math.h>
#include <stdbool.h>

enum { MAX_SWEEPS = 30 };

/* (x, y) becomes (c x + s y, c y - conj(s) x), for `count` pairs that are `stride` apart. */
static void mix(double complex *x, double complex *y, size_t count, size_t stride, double c, double complex s)
{
    for (size_t i = 0; i < count * stride; i += stride) {
        double complex first = x[i];
        x[i] = c * first + s * y[i];
        y[i] = c * y[i] - conj(s) * first;
    }
}

/* One step of Jacobi's method on the Hermitian part of `turn` times the matrix. False if none was needed. */
static bool rotate(double complex *matrix, double complex *vectors, size_t size, size_t p, size_t q,
                   double complex turn)
{
    double complex off = (turn * matrix[p * size + q] + conj(turn * matrix[q * size + p])) / 2;
    if (cabs(off) < 1e-15)
        return false;
    double gap = creal(turn * (matrix[p * size + p] - matrix[q * size + q]));
    double angle = gap == 0 ? M_PI_4 : atan(2 * cabs(off) / gap) / 2, c = cos(angle);
    double complex s = sin(angle) * off / cabs(off);
    mix(matrix + p * size, matrix + q * size, size, 1, c, s);
    mix(matrix + p, matrix + q, size, size, c, conj(s));
    mix(vectors + p, vectors + q, size, size, c, conj(s));
    return true;
}

/* A unitary matrix shares its eigenvectors with its Hermitian part after any turn. One fixed turn always
 * converges, but may confuse two eigenvalues; the turn that best parts each pair then finishes the job. */
void kj_diagonalise(double complex *matrix, double complex *vectors, size_t size)
{
    for (int adapts = 0; adapts < 2; adapts++) {
        bool changed = true;
        for (int sweep = 0; changed && sweep < MAX_SWEEPS; sweep++) {
            changed = false;
            for (size_t p = 0; p < size; p++) {
                for (size_t q = p + 1; q < size; q++) {
                    double complex gap = matrix[p * size + p] - matrix[q * size + q];
                    double complex split = csqrt(gap * gap + 4 * matrix[p * size + q] * matrix[q * size + p]);
                    changed |= rotate(matrix, vectors, size, p, q, cexp(-I * (adapts ? carg(split) : 1)));
                }
            }
        }
    }
}
