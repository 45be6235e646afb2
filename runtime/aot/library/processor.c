/* The levels are those of the x86-64 psABI. The compiler's own test would need libgcc's constructor, which
 * not every linker driver supplies. */
#include "runtime/aot/library/library.h"

#if defined(__x86_64__)
#include <cpuid.h>

enum { AVX_STATE = 0x06, AVX512_STATE = 0xE6 };

static bool has_all(uint32_t bits, uint32_t wanted)
{
    return (bits & wanted) == wanted;
}

static uint32_t find_level(void)
{
    uint32_t basic = 0, structured = 0, extended = 0, saved, unused;
    __get_cpuid(1, &unused, &unused, &basic, &unused);
    __get_cpuid_count(7, 0, &unused, &structured, &unused, &unused);
    __get_cpuid(0x80000001, &unused, &unused, &extended, &unused);
    if (!has_all(basic, bit_SSE3 | bit_SSSE3 | bit_CMPXCHG16B | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT) ||
        !has_all(extended, bit_LAHF_LM))
        return 1;
    if (!has_all(basic, bit_FMA | bit_MOVBE | bit_OSXSAVE | bit_AVX | bit_F16C) ||
        !has_all(structured, bit_BMI | bit_AVX2 | bit_BMI2) || !has_all(extended, bit_LZCNT))
        return 2;
    /* The system must also save the wider registers. */
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(unused) : "c"(0));
    if (!has_all(saved, AVX_STATE))
        return 2;
    uint32_t avx512 = bit_AVX512F | bit_AVX512DQ | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL;
    return has_all(structured, avx512) && has_all(saved, AVX512_STATE) ? 4 : 3;
}

/* In a virtual machine, asking takes longer than a small circuit. */
bool kj_processor_has(uint32_t level)
{
    static atomic_uint known;
    if (!known)
        known = find_level();
    return level <= known;
}
#else
bool kj_processor_has(uint32_t level)
{
    return !level;
}
#endif
