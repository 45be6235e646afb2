/* <complex.h>, with the CMPLX that glibc defines only for GCC. */
#ifndef KJ_SUPPORT_COMPLEX_NUMBERS_H
#define KJ_SUPPORT_COMPLEX_NUMBERS_H

#include <complex.h>

#ifndef CMPLX
#define CMPLX(real, imaginary) __builtin_complex((double)(real), (double)(imaginary))
#endif

/* The operator of C would also handle infinities, in a call. */
static inline double complex kj_times(double complex a, double complex b)
{
    return CMPLX(creal(a) * creal(b) - cimag(a) * cimag(b), creal(a) * cimag(b) + cimag(a) * creal(b));
}

/* The squared magnitude. */
static inline double kj_norm(double complex a)
{
    return creal(a) * creal(a) + cimag(a) * cimag(a);
}

#endif
