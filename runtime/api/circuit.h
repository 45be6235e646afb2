#ifndef KJ_RUNTIME_API_CIRCUIT_H
#define KJ_RUNTIME_API_CIRCUIT_H

#include "ir/ir.h"

struct kj_circuit {
    kj_ir ir;
    kj_text warnings;
    size_t group_start, group_end; /* ops that were added as one gate; the last, if nothing follows */
};

#endif
