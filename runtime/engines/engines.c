/* The engines. A new one is a folder beside this file, and a row here. */
#include "runtime/recipe/engine.h"

const kj_engine *const kj_engines[KJ_MAX_ENGINES + 1] = {
    &kj_statevector_engine,
    &kj_density_engine,
    &kj_trajectories_engine,
    &kj_clifford_engine,
};
