#define VARIANT kj_single_128
#define REAL_BYTES 4
#define VECTOR_BYTES 16
#include "execute/interpret/instantiate.h"
