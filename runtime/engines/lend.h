/* States in the backend's store that last for one readout: a run fills them, and then they are read. */
#ifndef KJ_RUNTIME_ENGINES_LEND_H
#define KJ_RUNTIME_ENGINES_LEND_H

#include "runtime/recipe/engine.h"

/* `run` is the caller's, with a team on which a device does not wait between the filling and the reading. */
typedef kj_status (*kj_use_states)(const void *context, const kj_run *run, kj_held states, kj_error **error);

/* The run's initial states must stay as they are until this returns. */
kj_status kj_lend_states(const kj_run *run, uint32_t qubits, uint64_t rows, kj_use_states use,
                         const void *context, kj_error **error);

#endif
