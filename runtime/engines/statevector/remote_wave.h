/* The rows of a wave, in a store that is slow to answer. Copies among them are only noted, and are made all
 * at once when the rows are next needed. So a measurement that forks 500 branches is one call of the store,
 * which makes the 500 copies and collapses the 1,000 rows. */
#ifndef KJ_RUNTIME_ENGINES_STATEVECTOR_REMOTE_WAVE_H
#define KJ_RUNTIME_ENGINES_STATEVECTOR_REMOTE_WAVE_H

#include "runtime/recipe/engine.h"

typedef struct kj_remote_wave kj_remote_wave;

/* It borrows the states. NULL if memory ran out; otherwise free it with kj_free. */
kj_remote_wave *kj_remote_wave_create(kj_held first, uint32_t rows);

/* The row of the store that holds this one's amplitudes for now. */
uint32_t kj_remote_source(const kj_remote_wave *wave, uint32_t row);
void kj_remote_copy(kj_remote_wave *wave, uint32_t to, uint32_t from);
void kj_remote_swap(kj_remote_wave *wave, uint32_t first, uint32_t second);
/* Puts every row in its own place. */
kj_status kj_remote_flush(const kj_run *run, kj_remote_wave *wave, kj_error **error);

/* As in kj_state_methods. */
kj_status kj_remote_weigh(const kj_run *run, kj_remote_wave *wave, const uint32_t *rows, uint32_t count,
                          uint32_t qubit, bool overlap, kj_half_weights *weights, kj_error **error);
kj_status kj_remote_collapse(const kj_run *run, kj_remote_wave *wave, const uint32_t *rows, uint32_t count,
                             uint32_t qubit, const kj_outcome *outcomes, kj_error **error);

#endif
