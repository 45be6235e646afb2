#define BINDER kj_gpu_double_binder
#define REAL_BYTES 8
#include "backends/gpu/one_lane.h"
