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

static double taxicab(double complex value)
{
    return fabs(creal(value)) + fabs(cimag(value));
}

double kj_invert(double complex *matrix, double complex *inverse, size_t size)
{
    for (size_t i = 0; i < size * size; i++)
        inverse[i] = i % (size + 1) == 0;
    double complex *const halves[] = {inverse, matrix};
    for (size_t column = 0; column < size; column++) {
        size_t best = column;
        for (size_t row = column; row < size; row++)
            best = taxicab(matrix[row * size + column]) > taxicab(matrix[best * size + column]) ? row : best;
        double complex pivot = matrix[best * size + column];
        if (!(taxicab(pivot) > 1e-100))
            return INFINITY;
        double complex scale = conj(pivot) / creal(pivot * conj(pivot));
        for (size_t i = 0; i < 2 * size; i++) {
            double complex *entries = halves[i / size] + i % size, moved = entries[best * size];
            entries[best * size] = entries[column * size];
            entries[column * size] = moved * scale;
        }
        for (size_t row = 0; row < size; row++) {
            double complex factor = matrix[row * size + column];
            for (size_t i = 0; row != column && factor != 0 && i < 2 * size; i++)
                halves[i / size][row * size + i % size] -=
                    factor * halves[i / size][column * size + i % size];
        }
    }
    double largest = 0;
    for (size_t row = 0; row < size; row++) {
        double sum = 0;
        for (size_t i = 0; i < size; i++)
            sum += cabs(inverse[row * size + i]);
        largest = fmax(largest, sum);
    }
    return largest;
}
