/* `ketjit run --detectors`, which writes Stim's formats as the shots come. */
#ifndef CLI_DETECTORS_H
#define CLI_DETECTORS_H

#include "frontend/cli/readouts.h"

extern const flag detector_flags[];

/* False if no flag asks for them. Otherwise it compiles the job, and is all that the command does. */
bool write_detectors(circuit_job *job, readout_set *readouts);

#endif
