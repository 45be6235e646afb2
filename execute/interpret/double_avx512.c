#define VARIANT kj_double_avx512
#define REAL_BYTES 8
#define VECTOR_BYTES 64
#define X86_FEATURES "avx512f,avx512dq,avx2,fma,bmi,popcnt"
#include "execute/interpret/instantiate.h"
