/* The store of states in host memory. Its allocations are plain arrays: [row][2^qubits]. */
#ifndef KJ_RUNTIME_STORE_H
#define KJ_RUNTIME_STORE_H

#include "backends/store.h"

extern const kj_store kj_host_store;

#endif
