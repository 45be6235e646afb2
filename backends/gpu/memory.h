/* The device's memory. What was used last is kept for reuse, since allocating waits for the whole device. It
 * goes back when an allocation fails, or on request. */
#ifndef KJ_BACKENDS_GPU_MEMORY_H
#define KJ_BACKENDS_GPU_MEMORY_H

#include "backends/states.h"

enum { KJ_GPU_BATCH_BYTES = 1 << 28, KJ_GPU_STAGING_BYTES = 1 << 25 };

/* As kj_check_states. */
kj_status kj_gpu_check_states(uint32_t qubits, uint32_t amplitude_bytes, double copies, kj_error **error);
kj_status kj_gpu_allocate(uint64_t bytes, void **memory, kj_error **error);
/* Accepts NULL. No work on it may be pending. */
void kj_gpu_release(void *memory);
void kj_gpu_trim(void);

/* KJ_GPU_STAGING_BYTES of pinned memory. */
kj_status kj_gpu_take_staging(char **staging, kj_error **error);
void kj_gpu_release_staging(char *staging); /* accepts NULL */

/* States in that memory. An allocation is the device's own: [row][2^qubits], in natural order. */
extern const kj_store kj_gpu_store;

#endif
