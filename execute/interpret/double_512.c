#define VARIANT kj_double_512
#define REAL_BYTES 8
#define VECTOR_BYTES 64
#include "execute/interpret/instantiate.h"
