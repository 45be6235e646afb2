/* <complex.h>, with the CMPLX that glibc defines only for GCC. */
#ifndef KJ_SUPPORT_COMPLEX_NUMBERS_H
#define KJ_SUPPORT_COMPLEX_NUMBERS_H

#include <complex.h>

#ifndef CMPLX
#define CMPLX(real, imaginary) __builtin_complex((double)(real), (double)(imaginary))
#endif

#endif
