#define VARIANT kj_single_512
#define REAL_BYTES 4
#define VECTOR_BYTES 64
#include "execute/interpret/instantiate.h"
