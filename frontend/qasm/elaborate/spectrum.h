/* The eigenvalues and eigenvectors of a few gates taken together, from which any power of them follows. */
#ifndef KJ_FRONTEND_QASM_ELABORATE_SPECTRUM_H
#define KJ_FRONTEND_QASM_ELABORATE_SPECTRUM_H

#include <complex.h>

#include "ir/ir.h"

enum { KJ_MAX_SPECTRUM_QUBITS = 6 };

/* The gates are V diag(exp(i phases)) V*. */
typedef struct kj_spectrum {
    uint32_t qubits[KJ_MAX_SPECTRUM_QUBITS], qubit_count; /* the first is the lowest bit */
    size_t size;
    double phases[1 << KJ_MAX_SPECTRUM_QUBITS]; /* in (-pi, pi] */
    double complex *vectors;                    /* V, row-major; free it with kj_free */
} kj_spectrum;

/* These concern the unitary ops from `first`, less the first `skipped` operands of each. */

/* Fills in the qubits and the size. False if there are too many, or if an angle is not a number. */
bool kj_spectrum_plan(const kj_ir *ir, size_t first, uint32_t skipped, kj_spectrum *spectrum);
/* False if memory ran out. */
bool kj_spectrum_find(const kj_ir *ir, size_t first, uint32_t skipped, kj_spectrum *spectrum);

#endif
