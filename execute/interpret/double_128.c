#define VARIANT kj_double_128
#define REAL_BYTES 8
#define VECTOR_BYTES 16
#include "execute/interpret/instantiate.h"
