/* A parameter that is the circuit's initial state. Its elements are the real parts of the amplitudes. The
 * imaginary parts are bound apart, and are numbered after the circuit's last element. */
#ifndef KJ_RUNTIME_API_STATE_INPUT_H
#define KJ_RUNTIME_API_STATE_INPUT_H

#include "ir/ir.h"
#include "runtime/run.h"

/* The elements that a derivative may name. */
uint32_t kj_differentiable_elements(const kj_ir *ir);
/* Whether the element is a number of the initial state, and which: twice the amplitude, plus 1 if imaginary.
 */
bool kj_state_input_part(const kj_ir *ir, uint32_t element, uint64_t *part);
/* Makes the run's initial states, in `readout->states`, from its bindings. */
kj_status kj_load_state_input(kj_readout *readout, const kj_call *call, kj_error **error);

static inline void kj_state_add(void *state, bool single, uint64_t part, double amount)
{
    if (single)
        ((float *)state)[part] += (float)amount;
    else
        ((double *)state)[part] += amount;
}

#endif
