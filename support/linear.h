/* Linear algebra on small dense matrices, which are row-major. */
#ifndef KJ_SUPPORT_LINEAR_H
#define KJ_SUPPORT_LINEAR_H

#include <complex.h>
#include <stddef.h>

/* Jacobi's eigenvalue method, for a unitary or Hermitian matrix with a norm near 1. Leaves the eigenvalues
 * on the diagonal, and the eigenvectors in the columns of `vectors`, which must start as the identity. */
void kj_diagonalise(double complex *matrix, double complex *vectors, size_t size);

/* Gauss-Jordan elimination, which destroys `matrix`. Returns the inverse's largest row sum, or else INFINITY
 * if there is no inverse. */
double kj_invert(double complex *matrix, double complex *inverse, size_t size);

#endif
