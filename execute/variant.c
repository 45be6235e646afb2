#include "execute/variant.h"

uint32_t kj_native_vector_bits(void)
{
#if defined(__x86_64__)
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq"))
        return 512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return 256;
#endif
    return 128;
}

const kj_variant *kj_variant_for(kj_layout layout)
{
    uint32_t bits = 8 * kj_vector_bytes(layout);
    bool native = bits <= kj_native_vector_bits();
    if (bits == 128)
        return layout.single ? &kj_single_128 : &kj_double_128;
    if (layout.single)
        return bits == 256 ? (native ? &kj_single_avx2 : &kj_single_256)
               : native    ? &kj_single_avx512
                           : &kj_single_512;
    return bits == 256 ? (native ? &kj_double_avx2 : &kj_double_256)
           : native    ? &kj_double_avx512
                       : &kj_double_512;
}
