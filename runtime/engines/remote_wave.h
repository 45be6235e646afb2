/* The rows of a wave, in a store that is slow to answer. Copies among them are only noted, and are made all
 * at once when the rows are next needed. So a measurement that forks 500 branches is one call of the store,
 * which makes the 500 copies and collapses the 1,000 rows. */
#ifndef KJ_RUNTIME_ENGINES_REMOTE_WAVE_H
#define KJ_RUNTIME_ENGINES_REMOTE_WAVE_H

#include "runtime/recipe/engine.h"

typedef struct kj_remote_wave kj_remote_wave;

/* How many states of this width make a wave. */
uint32_t kj_remote_lanes(const kj_run *run, uint32_t qubits);
/* It borrows the states. NULL if memory ran out; otherwise free it with kj_free. */
kj_remote_wave *kj_remote_wave_create(kj_held first, uint32_t rows);

void kj_remote_copy(kj_remote_wave *wave, uint32_t to, uint32_t from);
/* Puts every row in its own place. */
kj_status kj_remote_flush(const kj_run *run, kj_remote_wave *wave, kj_error **error);
/* A run starts from the first row of an allocation, so this puts `count` rows there for now, and the others
 * elsewhere. `first` is 0 or at least `count`. */
kj_status kj_remote_bring_forward(const kj_run *run, kj_remote_wave *wave, uint32_t first, uint32_t count,
                                  kj_error **error);
/* Flushes, and gives the shortest range that has these rows. Any between them have held a branch, so they are
 * set. */
kj_status kj_remote_span(const kj_run *run, kj_remote_wave *wave, const uint32_t *rows, uint32_t count,
                         kj_held *range, kj_error **error);
/* As kj_state_methods' `copy`, where either array may lack a wave. */
kj_status kj_remote_copy_between(const kj_run *run, kj_remote_wave *target, kj_held to,
                                 kj_remote_wave *source, kj_held from, kj_error **error);

/* As in kj_state_methods. */
kj_status kj_remote_weigh(const kj_run *run, kj_remote_wave *wave, const uint32_t *rows, uint32_t count,
                          uint32_t qubit, bool overlap, kj_half_weights *weights, kj_error **error);
kj_status kj_remote_collapse(const kj_run *run, kj_remote_wave *wave, const uint32_t *rows, uint32_t count,
                             uint32_t qubit, const kj_outcome *outcomes, kj_error **error);

#endif
