/* The store of states in host memory. Its allocations are plain arrays: [row][2^qubits]. */
#ifndef KJ_RUNTIME_SYSTEM_HOST_STATES_H
#define KJ_RUNTIME_SYSTEM_HOST_STATES_H

#include "backends/states.h"

extern const kj_store kj_host_store;

#endif
