/* The cosine-sine decomposition writes a unitary on the qubits a and b as three layers, each of two 2 x 2
 * unitaries. Those of a layer act on one qubit, and the other qubit chooses between them:
 *
 *     a --[R0 or R1]-------*-------[L0 or L1]--
 *     b -------*------[C0 or C1]-------*-------
 *
 * Each is then applied as a fast Givens rotation. An amplitude is stored without a complex factor, its scale,
 * which only this file tracks. So [[p, q], [r, s]] on the pair (x, y) needs just
 *
 *     y *= 1 + i tau        which makes q / p real, with the scales counted in       2 multiply-adds
 *     x += t y, y += u x    at once; p and s go into the scales                      4
 *
 * and one diagonal applies the four scales at the end. That is 52 multiply-adds, where the matrix takes 64,
 * or 46 if it leaves gauges on both qubits.
 *
 * A huge tangent loses no accuracy, since its scale is as tiny. An infinite one, as in a swap, is avoided by
 * moving the smaller of p and q by one rounding. */
#include "execute/bind/mesh.h"

#include <math.h>

#include "support/complex_numbers.h"

typedef double complex number;

typedef struct rotation {
    number p, q, r, s;
} rotation;

static number read_number(const double *parts)
{
    return CMPLX(parts[0], parts[1]);
}

static void write_number(double *parts, number value)
{
    parts[0] = creal(value);
    parts[1] = cimag(value);
}

static inline number phase_of(number a)
{
    return kj_norm(a) > 0x1p-1000 ? a * (1 / sqrt(kj_norm(a))) : 1;
}

static rotation inverse(rotation g)
{
    return (rotation){conj(g.p), conj(g.r), conj(g.q), conj(g.s)};
}

/* The rotation that takes (x, y) to (length, 0). */
static rotation givens(number x, number y)
{
    if (kj_norm(x) + kj_norm(y) < 0x1p-1000)
        return (rotation){1, 0, 0, 1};
    double scale = 1 / sqrt(kj_norm(x) + kj_norm(y));
    return (rotation){conj(x) * scale, conj(y) * scale, -y * scale, x * scale};
}

static void rotate(rotation g, number *x, number *y)
{
    number first = kj_times(g.p, *x) + kj_times(g.q, *y);
    *y = kj_times(g.r, *x) + kj_times(g.s, *y);
    *x = first;
}

/* Returns the rotation that undoes this. */
static rotation rotate_rows(rotation g, number *upper, number *lower)
{
    for (int column = 0; column < 4; column++)
        rotate(g, &upper[column], &lower[column]);
    return inverse(g);
}

/* Jacobi's rotation, whose inverse makes the first two columns of these two rows orthogonal. */
static rotation jacobi(const number *upper, const number *lower)
{
    double gap = (kj_norm(upper[0]) + kj_norm(lower[0]) - kj_norm(upper[1]) - kj_norm(lower[1])) / 2;
    number overlap = kj_times(upper[0], conj(upper[1])) + kj_times(lower[0], conj(lower[1]));
    return givens(gap + copysign(sqrt(gap * gap + kj_norm(overlap)), gap), overlap);
}

/* Fills layers[layer][the other qubit's value], and destroys the matrix, whose low bit is the qubit a. */
static void decompose(number w[4][4], rotation layers[3][2])
{
    /* The two halves of the first two columns have the same singular vectors, and the smaller shows them
     * best. */
    int smaller = kj_norm(w[0][0]) + kj_norm(w[0][1]) + kj_norm(w[1][0]) + kj_norm(w[1][1]) < 1 ? 0 : 2;
    rotation first = layers[0][0] = jacobi(w[smaller], w[smaller + 1]);
    for (int row = 0; row < 4; row++)
        rotate((rotation){conj(first.p), conj(first.q), conj(first.r), conj(first.s)}, &w[row][0],
               &w[row][1]);
    for (size_t half = 0; half < 2; half++) {
        number *upper = w[2 * half], *lower = w[2 * half + 1];
        bool by_first = kj_norm(upper[0]) + kj_norm(lower[0]) >= kj_norm(upper[1]) + kj_norm(lower[1]);
        layers[2][half] = rotate_rows(
            by_first ? givens(upper[0], lower[0]) : givens(conj(lower[1]), -conj(upper[1])), upper, lower);
    }
    for (int i = 0; i < 2; i++)
        layers[1][i] = rotate_rows(givens(w[i][i], w[i + 2][i]), w[i], w[i + 2]);
    layers[0][1] = (rotation){w[2][2], w[2][3], w[3][2], w[3][3]};
}

/* `x` and `y` are the scales, and `for_x` and `for_y` get each row's tau and tangent. */
static void make_fast(rotation g, double rounding, number *x, number *y, double *for_x, double *for_y)
{
    number determinant = phase_of(kj_times(g.p, g.s) - kj_times(g.q, g.r)),
           between = kj_times(phase_of(*y), conj(phase_of(*x)));
    double cosine = sqrt(kj_norm(g.p)), sine = sqrt(kj_norm(g.q)), least = rounding / fmin(cosine, sine);
    number turn = least >= 0.5 ? 1 : phase_of(kj_times(kj_times(g.q, conj(g.p)), between));
    if (fabs(creal(turn)) < least && least < 0.5)
        turn = CMPLX(least, copysign(sqrt(1 - least * least), cimag(turn)));
    if (cosine < sine)
        g.p = kj_times(kj_times(phase_of(g.q), between), conj(turn)) * fmax(cosine, rounding);
    else
        g.q = kj_times(kj_times(phase_of(g.p), conj(between)), turn) * sine;
    for_x[0] = 0;
    for_y[0] = cimag(turn) / creal(turn);
    number turned = kj_times(*y, conj(turn)) * creal(turn);
    number new_x = kj_times(g.p, *x), new_y = kj_times(kj_times(determinant, conj(g.p)), turned);
    for_x[1] = creal(kj_times(kj_times(g.q, turned), conj(new_x))) / kj_norm(new_x);
    for_y[1] = -creal(kj_times(kj_times(kj_times(determinant, conj(g.q)), *x), conj(new_y))) / kj_norm(new_y);
    *x = new_x;
    *y = new_y;
}

/* The largest squared difference from the matrix, of what a kernel will compute. */
static double find_error(const double *matrix, uint32_t outer, double rows[4][KJ_MESH_VECTORS])
{
    double largest = 0;
    for (size_t column = 0; column < 4; column++) {
        number values[4] = {0}, turned[4];
        values[column] = 1;
        for (size_t layer = 0; layer < KJ_MESH_LAYERS; layer++) {
            for (size_t row = 0; row < 4; row++)
                turned[row] = kj_times(values[row], CMPLX(1, rows[row][2 * layer]));
            for (size_t row = 0; row < 4; row++)
                values[row] =
                    turned[row] + rows[row][2 * layer + 1] * turned[row ^ 1U << (outer ^ layer % 2)];
        }
        for (size_t row = 0; row < 4; row++) {
            const double *scale = &rows[row][KJ_MESH_SCALE], *wanted = matrix + 2 * (4 * row + column);
            largest = fmax(largest, kj_norm(kj_times(values[row], read_number(scale)) - read_number(wanted)));
        }
    }
    return largest;
}

double kj_factor_mesh(const double *matrix, uint32_t outer, double rounding, double rows[4][KJ_MESH_VECTORS])
{
    const size_t order[4] = {0, 1U << outer, 2U >> outer, 3};
    number w[4][4], scales[4] = {1, 1, 1, 1};
    for (size_t i = 0; i < 16; i++) {
        w[i / 4][i % 4] = read_number(matrix + 2 * (4 * order[i / 4] + order[i % 4]));
    }
    rotation layers[KJ_MESH_LAYERS][2];
    decompose(w, layers);
    for (size_t layer = 0; layer < KJ_MESH_LAYERS; layer++) {
        for (size_t other = 0; other < 2; other++) {
            size_t x = order[layer % 2 ? other : 2 * other], y = x | order[1 + layer % 2];
            make_fast(layers[layer][other], rounding, &scales[x], &scales[y], &rows[x][2 * layer],
                      &rows[y][2 * layer]);
        }
    }
    double least = 1, tolerance = 16 * rounding + 0x1p-46;
    for (size_t row = 0; row < 4; row++) {
        write_number(&rows[row][KJ_MESH_SCALE], scales[row]);
        least = fmin(least, kj_norm(scales[row]));
    }
    return find_error(matrix, outer, rows) <= tolerance * tolerance ? 1 / sqrt(least) : INFINITY;
}

void kj_take_gauges(const kj_action *action, double (*gauges)[4], double *matrix)
{
    for (size_t target = 0; target < 2; target++)
        for (size_t i = 0; action->taken[target] && i < 16; i++)
            write_number(matrix + 2 * i,
                         kj_times(read_number(matrix + 2 * i),
                                  read_number(gauges[action->taken[target] - 1] + 2 * (i >> target & 1))));
}

void kj_leave_gauges(const kj_action *action, double (*gauges)[4], double *matrix,
                     double rows[4][KJ_MESH_VECTORS])
{
    for (size_t target = 0; target < 2; target++) {
        for (size_t value = 0; action->left[target] && value < 2; value++) {
            /* This makes the diagonal real where the other target is 0. */
            number phase = phase_of(read_number(&rows[value << target][KJ_MESH_SCALE]));
            write_number(gauges[action->left[target] - 1] + 2 * value, phase);
            for (size_t other = 0; other < 2; other++) {
                size_t row = value << target | other << !target;
                double *scale = &rows[row][KJ_MESH_SCALE];
                write_number(scale, kj_times(read_number(scale), conj(phase)));
                for (double *entry = matrix + 8 * row; entry < matrix + 8 * (row + 1); entry += 2)
                    write_number(entry, kj_times(read_number(entry), conj(phase)));
            }
        }
    }
}
