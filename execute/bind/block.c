#include "execute/bind/block.h"

#include "support/bits.h"

enum { SIZE = 4 };

typedef struct row {
    double real[SIZE], imaginary[SIZE];
} row;

static inline void add_multiple(row *sum, double real, double imaginary, const row *other)
{
    for (int i = 0; i < SIZE; i++) {
        sum->real[i] += real * other->real[i] - imaginary * other->imaginary[i];
        sum->imaginary[i] += real * other->imaginary[i] + imaginary * other->real[i];
    }
}

static void add_matrix_row(row *sum, const kj_piece *piece, const double *numbers, uint32_t index,
                           const row *rows)
{
    uint32_t first = piece->targets[0], second = piece->targets[1], size = second ? 4 : 2;
    const double *entry =
        numbers + piece->argument + 2 * size * ((index & first ? 1U : 0) | (index & second ? 2U : 0));
    for (uint32_t column = 0; column < size; column++, entry += 2)
        add_multiple(
            sum, entry[0], entry[1],
            &rows[(index & ~(first | second)) | (column & 1 ? first : 0) | (column & 2 ? second : 0)]);
}

static void apply_piece(const kj_piece *piece, const kj_angles *angles, const double *numbers, uint32_t size,
                        const row *before, row *after)
{
    uint32_t place = kj_has_angle_slot(piece->kind) ? angles->places[piece->argument] : 0;
    double cosine = angles->cosines[place],
           sine = piece->negated ? -angles->sines[place] : angles->sines[place];
    /* The sine's factor is (-i)^power. */
    unsigned power = 1 + kj_count_bits(piece->x & piece->z);
    for (uint32_t index = 0; index < size; index++) {
        row sum = {0};
        if ((index & piece->controls) != piece->ones) {
            sum = before[index];
        } else if (piece->kind == KJ_MEMBER_FLIP) {
            sum = before[index ^ piece->x];
        } else if (piece->kind == KJ_MEMBER_PHASE) {
            add_multiple(&sum, (cosine - sine) * (cosine + sine), 2 * cosine * sine, &before[index]);
        } else if (piece->kind == KJ_MEMBER_ROTATION) {
            double factor = kj_parity(index & piece->z) != (power != 3) ? -sine : sine;
            add_multiple(&sum, cosine, 0, &before[index]);
            add_multiple(&sum, power % 2 ? 0 : factor, power % 2 ? factor : 0, &before[index ^ piece->x]);
        } else {
            add_matrix_row(&sum, piece, numbers, index, before);
        }
        after[index] = sum;
    }
}

void kj_block_multiply(const kj_piece *pieces, const kj_angles *angles, const double *numbers, uint32_t size,
                       double *matrix)
{
    row rows[2][SIZE] = {0};
    for (uint32_t i = 0; i < SIZE; i++)
        rows[0][i].real[i] = 1;
    uint32_t current = 0;
    do {
        apply_piece(pieces, angles, numbers, size, rows[current], rows[!current]);
        current = !current;
    } while (!pieces++->last);
    for (uint32_t i = 0; i < size * size; i++) {
        matrix[2 * i] = rows[current][i / size].real[i % size];
        matrix[2 * i + 1] = rows[current][i / size].imaginary[i % size];
    }
}
