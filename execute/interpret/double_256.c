#define VARIANT kj_double_256
#define REAL_BYTES 8
#define VECTOR_BYTES 32
#include "execute/interpret/instantiate.h"
