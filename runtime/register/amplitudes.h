/* The state of a register, which gains and loses qubits. It is in host memory. */
#ifndef KJ_RUNTIME_REGISTER_AMPLITUDES_H
#define KJ_RUNTIME_REGISTER_AMPLITUDES_H

#include <complex.h>

#include "support/error.h"

typedef struct kj_amplitudes {
    char *bytes;
    size_t capacity;
    uint32_t qubits;
    bool single;
} kj_amplitudes;

static inline size_t kj_amplitudes_size(const kj_amplitudes *state)
{
    return (state->single ? sizeof(float complex) : sizeof(double complex)) << state->qubits;
}

/* Adds a qubit at each position in `added`, which is 1 where `ones` has that bit. Unless it `fills`, the
 * amplitudes are left unspecified. A failure changes nothing. */
kj_status kj_amplitudes_insert(kj_amplitudes *state, uint64_t added, uint64_t ones, bool fills,
                               kj_error **error);
/* Keeps the half in which a qubit has this value, times `scale`. */
void kj_amplitudes_remove(kj_amplitudes *state, uint32_t position, bool value, double scale);
/* `to` may be the state's own bytes. */
void kj_amplitudes_scale(const kj_amplitudes *state, double complex factor, void *to);

#endif
