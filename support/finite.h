/* A quick test for infinities and NaNs, which every call makes of all its inputs. */
#ifndef KJ_SUPPORT_FINITE_H
#define KJ_SUPPORT_FINITE_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Only an exponent of all ones carries into the sign. Working on the bits raises no exception. */
static inline bool kj_all_finite(const double *values, size_t count)
{
    typedef uint64_t two_words __attribute__((vector_size(16)));
    const uint64_t exponent = (uint64_t)0x7FF << 52, carry = (uint64_t)1 << 52;
    two_words signs = {0}, bits;
    for (size_t i = 0; i + 2 <= count; i += 2) {
        memcpy(&bits, values + i, sizeof bits);
        signs |= (bits & exponent) + carry;
    }
    return !((signs[0] | signs[1]) >> 63) && (count % 2 == 0 || isfinite(values[count - 1]));
}

#endif
