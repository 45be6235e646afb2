/* Checks Kraus matrices, and recognises the channel that most of them are.
 *
 * Frameworks hand over depolarising, dephasing and thermal relaxation alike as matrices: a calibrated gate on
 * two qubits comes as 144 or more. Each of those is a Pauli channel, and then amplitude damping of each
 * qubit. That shows in the Pauli transfer matrix, R[P][Q] = Tr(P E(Q)) / 2^n. On one qubit, with damping by
 * g:
 *
 *         I    X                 Z             Y
 *     I   1
 *     X        x sqrt(1 - g)                                    x, y and z are the Pauli channel's factors
 *     Z   g                      z (1 - g)                      g < 0 is damping towards 1
 *     Y                                        y sqrt(1 - g)
 *
 * So the first column gives the damping. With that divided out, what is left must be diagonal, and its
 * Walsh-Hadamard transform must be probabilities. */
#include <complex.h>
#include <math.h>

#include "ir/angles.h"
#include "ir/channels.h"
#include "support/bits.h"
#include "support/complex_numbers.h"

enum { MAX_WIDTH = 3, MAX_SIZE = 1 << MAX_WIDTH, MAX_STRINGS = MAX_SIZE * MAX_SIZE };

/* The first is loose enough for numbers that were computed in single precision. */
static const double TRACE_TOLERANCE = 1e-5, ROUNDING = 1e-13;

static kj_status check_trace(const double complex *matrices, size_t count, size_t size, uint32_t qubit,
                             kj_error **error)
{
    for (size_t i = 0; i < size; i++) {
        for (size_t j = 0; j <= i; j++) {
            double complex sum = i == j ? -1 : 0;
            for (size_t row = 0; row < count * size; row++)
                sum += conj(matrices[row * size + i]) * matrices[row * size + j];
            if (!(cabs(sum) <= TRACE_TOLERANCE))
                return kj_fail(
                    error, KJ_INVALID,
                    "the matrices of 'kraus' on qubit %u do not keep the trace: entry (%zu, %zu) of "
                    "the sum of K^H K is off by %.2g",
                    qubit, i, j, cabs(sum));
        }
    }
    return KJ_OK;
}

/* Strings are numbered as in a PAULI_CHANNEL. This one takes |column> to the result times |*row>. */
static double complex pauli_entry(uint32_t string, uint32_t column, uint32_t *row)
{
    static const double complex powers[] = {1, I, -1, -I};
    uint64_t x = kj_extract_bits(string, 0x55), z = kj_extract_bits(string, 0xAA);
    *row = column ^ (uint32_t)x;
    return powers[(kj_count_bits(x & z) + 2 * kj_parity(column & z)) % 4];
}

/* Column `string` of the transfer matrix. */
static void transfer(const double complex *matrices, size_t count, uint32_t size, uint32_t string,
                     double *column)
{
    double complex image[MAX_SIZE][MAX_SIZE] = {0};
    uint32_t row;
    for (uint32_t k = 0; k < size; k++) {
        double complex factor = pauli_entry(string, k, &row);
        for (const double complex *m = matrices; m < matrices + count * size * size; m += size * size)
            for (uint32_t i = 0; i < size; i++)
                for (uint32_t j = 0; m[i * size + row] != 0 && j < size; j++)
                    image[i][j] += factor * m[i * size + row] * conj(m[j * size + k]);
    }
    for (uint32_t other = 0; other < size * size; other++) {
        column[other] = 0;
        for (uint32_t k = 0; k < size; k++) {
            double complex factor = pauli_entry(other, k, &row);
            column[other] += creal(factor * image[k][row]) / size;
        }
    }
}

/* Divides one qubit's damping out of a column. After a whole reset, any Pauli channel would do, so what it
 * has erased is taken to be 0. False if it has not erased that. */
static bool undo_damping(double *column, uint32_t strings, uint32_t qubit, double shift)
{
    double kept = 1 - fabs(shift);
    for (uint32_t string = 0; string < strings; string++) {
        unsigned letter = string >> 2 * qubit & 3;
        if (!letter)
            continue;
        if (letter == KJ_LETTER_Z)
            column[string] -= shift * column[string & ~(3U << 2 * qubit)];
        if (kept < ROUNDING && fabs(column[string]) > ROUNDING)
            return false;
        column[string] = kept < ROUNDING ? 0 : column[string] / (letter == KJ_LETTER_Z ? kept : sqrt(kept));
    }
    return true;
}

/* Finds each qubit's damping and each string's probability. False if the channel is not of that form. */
static bool factorise(const double complex *matrices, size_t count, uint32_t width, double *shifts,
                      double *probabilities)
{
    uint32_t size = 1U << width, strings = size * size;
    double column[MAX_STRINGS] = {0};
    for (uint32_t string = 0; string < strings; string++) {
        transfer(matrices, count, size, string, column);
        for (uint32_t qubit = 0; !string && qubit < width; qubit++) {
            double shift = column[KJ_LETTER_Z << 2 * qubit];
            shifts[qubit] = fabs(shift) < ROUNDING ? 0 : fmax(-1, fmin(shift, 1));
        }
        for (uint32_t qubit = 0; qubit < width; qubit++)
            if (!undo_damping(column, strings, qubit, shifts[qubit]))
                return false;
        for (uint32_t other = 0; other < strings; other++) {
            if (other != string && fabs(column[other]) > ROUNDING)
                return false;
            uint32_t swapped = (other & 0x55) << 1 | (other & 0xAA) >> 1;
            probabilities[other] += (kj_parity(string & swapped) ? -1 : 1) * column[string] / strings;
        }
    }
    for (uint32_t string = 0; string < strings; string++)
        if (probabilities[string] < -ROUNDING)
            return false;
    return true;
}

static kj_status add_factors(kj_ir *ir, const double *shifts, const double *probabilities,
                             const kj_operand *targets, uint32_t width, kj_error **error)
{
    uint32_t faults = (1U << 2 * width) - 1, arguments[2 * MAX_STRINGS];
    bool strikes = false, damps = false;
    for (uint32_t qubit = 0; qubit < width; qubit++)
        damps |= shifts[qubit] != 0;
    for (uint32_t i = 0; i < faults; i++) {
        strikes |= probabilities[i + 1] > ROUNDING;
        KJ_TRY(kj_ir_number(ir, fmax(0, fmin(probabilities[i + 1], 1)), &arguments[i], error));
        arguments[faults + i] = i + 1;
    }
    if (strikes || !damps)
        KJ_TRY(kj_ir_add(ir, KJ_OP_PAULI_CHANNEL, faults, targets, width, arguments, error));
    for (uint32_t qubit = 0; qubit < width; qubit++) {
        const double rates[] = {fmax(shifts[qubit], 0), fmax(-shifts[qubit], 0),
                                sqrt(1 - fabs(shifts[qubit]))};
        for (uint32_t i = 0; shifts[qubit] != 0 && i < KJ_LENGTH(rates); i++)
            KJ_TRY(kj_ir_number(ir, rates[i], &arguments[i], error));
        if (shifts[qubit] != 0)
            KJ_TRY(kj_ir_add(ir, KJ_OP_RELAX, 0, &targets[qubit], 1, arguments, error));
    }
    return KJ_OK;
}

kj_status kj_ir_add_kraus(kj_ir *ir, const double *matrices, uint64_t length, const kj_operand *targets,
                          uint32_t width, bool simplify, kj_error **error)
{
    if (!width || width > KJ_MAX_KRAUS_QUBITS)
        return kj_fail(error, width ? KJ_TOO_LARGE : KJ_INVALID, "'kraus' acts on 1 to %d qubits, not %u",
                       KJ_MAX_KRAUS_QUBITS, width);
    size_t size = kj_bit(width), count = length / (2 * size * size), ops = ir->ops.count;
    if (!count || count > UINT16_MAX || length != 2 * size * size * count)
        return kj_fail(error, KJ_INVALID, "'kraus' on %u qubit%s takes 1 to %d matrices of %zu by %zu", width,
                       width == 1 ? "" : "s", UINT16_MAX, size, size);
    const double complex *entries = (const double complex *)matrices;
    KJ_TRY(check_trace(entries, count, size, kj_qubit_of(*targets), error));
    uint32_t first = (uint32_t)ir->numbers.count;
    if (first + length >= UINT32_MAX || !KJ_APPEND(ir->numbers, matrices, length))
        return kj_out_of_memory(error);
    kj_status status = kj_ir_add(ir, KJ_OP_KRAUS, (uint32_t)count, targets, width, &first, error);
    double shifts[MAX_WIDTH] = {0}, probabilities[MAX_STRINGS] = {0};
    if (status == KJ_OK &&
        !(simplify && width <= MAX_WIDTH && factorise(entries, count, width, shifts, probabilities)))
        return KJ_OK;
    ir->numbers.count = first;
    ir->ops.count = ops;
    if (status == KJ_OK)
        status = add_factors(ir, shifts, probabilities, targets, width, error);
    if (status != KJ_OK)
        ir->ops.count = ops;
    return status;
}
