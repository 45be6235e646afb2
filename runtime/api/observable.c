/* The observable builder of the API. Every observable becomes a sum of Pauli strings and projectors. */
#include "ir/observable.h"

#include <inttypes.h>
#include <math.h>

#include "frontend/pauli/pauli_text.h"
#include "ir/verify.h"
#include "runtime/api/circuit.h"
#include "support/bits.h"
#include "support/complex_numbers.h"
#include "support/decode.h"

/* A matrix on k qubits is up to 4^k terms. */
enum { MAX_QUBITS = 8 };
/* Of the largest entry. Loose enough for a matrix that was computed in single precision. */
static const double HERMITIAN_TOLERANCE = 1e-6;

kj_status kj_observable_create(kj_observable **observable, kj_error **error)
{
    *observable = kj_allocate(1, sizeof **observable);
    return *observable ? KJ_OK : kj_out_of_memory(error);
}

kj_status kj_observable_add_term(kj_observable *observable, double coefficient, const char *paulis,
                                 const uint32_t *qubits, uint32_t qubit_count, kj_error **error)
{
    size_t first = observable->factors.count;
    KJ_TRY(kj_append_operands(&observable->factors, paulis ? paulis : "", qubits, qubit_count, error));
    return kj_observable_close_term(observable, coefficient, first, error);
}

void kj_observable_free(kj_observable *observable)
{
    if (observable)
        kj_observable_release(observable);
    kj_free(observable);
}

kj_status kj_observable_add_text(kj_observable *observable, double scale, const char *text, uint64_t length,
                                 const char *name, kj_error **error)
{
    name = name ? name : "<observable>";
    kj_text decoded = {0};
    KJ_TRY(kj_decode(text, length, name, &decoded, error));
    kj_source source = {name, kj_text_data(&decoded), decoded.bytes.count};
    kj_status status = kj_observable_parse(&source, scale, observable, error);
    kj_text_release(&decoded);
    return status;
}

kj_status kj_observable_add_projector(kj_observable *observable, double coefficient, const uint32_t *qubits,
                                      const uint8_t *values, uint32_t qubit_count, kj_error **error)
{
    size_t first = observable->factors.count;
    KJ_TRY(kj_append_operands(&observable->factors, NULL, qubits, qubit_count, error));
    for (uint32_t i = 0; i < qubit_count; i++)
        observable->factors.items[first + i] =
            kj_make_operand(qubits[i], values[i] ? KJ_ROLE_IF_ONE : KJ_ROLE_IF_ZERO);
    return kj_observable_close_term(observable, coefficient, first, error);
}

static double complex entry(const double *matrix, size_t size, size_t row, size_t column)
{
    return matrix[2 * (row * size + column)] + I * matrix[2 * (row * size + column) + 1];
}

static kj_status check_hermitian(const double *matrix, size_t size, kj_error **error)
{
    double largest = 0;
    for (size_t i = 0; i < 2 * size * size; i++) {
        if (!isfinite(matrix[i]))
            return kj_fail(error, KJ_INVALID, "entry (%zu, %zu) of the matrix is not a finite number",
                           i / 2 / size, i / 2 % size);
        largest = fmax(largest, fabs(matrix[i]));
    }
    for (size_t i = 0; i < size; i++)
        for (size_t j = 0; j <= i; j++)
            if (cabs(entry(matrix, size, i, j) - conj(entry(matrix, size, j, i))) >
                HERMITIAN_TOLERANCE * largest)
                return kj_fail(
                    error, KJ_INVALID,
                    "the matrix is not Hermitian: entry (%zu, %zu) is not the conjugate of (%zu, %zu)", i, j,
                    j, i);
    return KJ_OK;
}

/* The strings that flip the same qubits read one generalised diagonal, and their coefficients are its Walsh
 * transform. */
static kj_status add_strings(kj_observable *observable, double scale, const double *matrix,
                             const uint32_t *qubits, uint32_t count, size_t flips, kj_error **error)
{
    static const kj_role roles[] = {KJ_ROLE_TARGET, KJ_ROLE_X, KJ_ROLE_Z, KJ_ROLE_Y};
    static const double complex powers_of_i[] = {1, I, -1, -I};
    double complex sums[1 << MAX_QUBITS];
    size_t size = kj_bit(count);
    for (size_t i = 0; i < size; i++)
        sums[i] = entry(matrix, size, i, i ^ flips) / (double)size;
    for (size_t bit = 1; bit < size; bit *= 2) {
        for (size_t i = 0; i < size; i = ((i | bit) + 1) & ~bit) {
            double complex low = sums[i], high = sums[i | bit];
            sums[i] = low + high;
            sums[i | bit] = low - high;
        }
    }
    for (size_t signs = 0; signs < size; signs++) {
        double coefficient = creal(sums[signs] * powers_of_i[kj_count_bits(signs & flips) % 4]);
        if (coefficient == 0)
            continue;
        size_t first = observable->factors.count;
        KJ_EACH_BIT (i, flips | signs)
            if (!KJ_PUSH(observable->factors,
                         kj_make_operand(qubits[i], roles[(flips >> i & 1) + 2 * (signs >> i & 1)])))
                return kj_out_of_memory(error);
        KJ_TRY(kj_observable_close_term(observable, scale * coefficient, first, error));
    }
    return KJ_OK;
}

kj_status kj_observable_add_matrix(kj_observable *observable, double scale, const double *matrix,
                                   uint64_t length, const uint32_t *qubits, uint32_t qubit_count,
                                   kj_error **error)
{
    if (qubit_count > MAX_QUBITS)
        return kj_fail(error, KJ_TOO_LARGE, "an observable's matrix may act on at most %d qubits, not %u",
                       MAX_QUBITS, qubit_count);
    size_t size = kj_bit(qubit_count), terms = observable->terms.count, factors = observable->factors.count;
    if (length != 2 * size * size)
        return kj_fail(error, KJ_INVALID,
                       "a matrix on %u qubits has %zu x %zu complex entries, but %" PRIu64 " were given",
                       qubit_count, size, size, length / 2);
    KJ_TRY(check_hermitian(matrix, size, error));
    /* The qubits are appended only to be checked. */
    KJ_TRY(kj_append_operands(&observable->factors, NULL, qubits, qubit_count, error));
    kj_status status = kj_verify_distinct(observable->factors.items + factors, qubit_count, "matrix", error);
    observable->factors.count = factors;
    for (size_t flips = 0; status == KJ_OK && flips < size; flips++)
        status = add_strings(observable, scale, matrix, qubits, qubit_count, flips, error);
    if (status != KJ_OK) {
        observable->terms.count = terms;
        observable->factors.count = factors;
    }
    return status;
}
