#define VARIANT kj_double_avx2
#define REAL_BYTES 8
#define VECTOR_BYTES 32
#define X86_FEATURES "avx2,fma,bmi,popcnt"
#include "execute/interpret/instantiate.h"
