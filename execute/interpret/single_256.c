#define VARIANT kj_single_256
#define REAL_BYTES 4
#define VECTOR_BYTES 32
#include "execute/interpret/instantiate.h"
