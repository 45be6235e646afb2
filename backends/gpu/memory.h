/* The device's memory. A little is kept for reuse, since allocating waits for the whole device; the rest goes
 * back at once, for a framework in the same process to use. */
#ifndef KJ_BACKENDS_GPU_MEMORY_H
#define KJ_BACKENDS_GPU_MEMORY_H

#include "backends/states.h"

/* As kj_check_states. */
kj_status kj_gpu_check_states(uint32_t qubits, uint32_t amplitude_bytes, double copies, kj_error **error);
kj_status kj_gpu_allocate(uint64_t bytes, void **memory, kj_error **error);
/* Accepts NULL. No work on it may be pending. */
void kj_gpu_release(void *memory);

/* States in that memory. An allocation is the device's own: [row][2^qubits], in natural order. */
extern const kj_store kj_gpu_store;

#endif
