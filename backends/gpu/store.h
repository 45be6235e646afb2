/* States in the device's memory. An allocation is the device's own: [row][2^qubits], in natural order. */
#ifndef KJ_BACKENDS_GPU_STORE_H
#define KJ_BACKENDS_GPU_STORE_H

#include "backends/states.h"

extern const kj_store kj_gpu_store;

#endif
