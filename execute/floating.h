/* The floating-point mode of kernels. On x86 a subnormal number can cost a hundred cycles, and amplitudes
 * that small are zero to every purpose. Exceptions are masked too: the binder may divide by zero on purpose.
 */
#ifndef KJ_EXECUTE_FLOATING_H
#define KJ_EXECUTE_FLOATING_H

#include <stdint.h>

#if defined(__x86_64__)
enum { KJ_KERNEL_MODE = 0x9FC0 }; /* flush to zero, denormals are zero, round to nearest, all masked */

static inline uint32_t kj_floating_begin(void)
{
    uint32_t saved = __builtin_ia32_stmxcsr();
    if ((saved & ~0x3FU) != KJ_KERNEL_MODE)
        __builtin_ia32_ldmxcsr(KJ_KERNEL_MODE);
    return saved;
}

static inline void kj_floating_end(uint32_t saved)
{
    if ((saved & ~0x3FU) != KJ_KERNEL_MODE)
        __builtin_ia32_ldmxcsr(saved);
}
#else
static inline uint32_t kj_floating_begin(void)
{
    return 0;
}

static inline void kj_floating_end(uint32_t saved)
{
    (void)saved;
}
#endif

#endif
