#define BINDER kj_gpu_single_binder
#define REAL_BYTES 4
#include "backends/gpu/one_lane.h"
