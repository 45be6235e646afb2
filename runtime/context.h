/* What all the runs of a program have in common. A recipe never holds one, since programs share recipes. */
#ifndef KJ_RUNTIME_CONTEXT_H
#define KJ_RUNTIME_CONTEXT_H

#include "backends/native.h"

enum { KJ_NAME_BYTES = 64 };

/* A zeroed one has the defaults. */
struct kj_options {
    kj_settings settings;
    const struct kj_engine *engine; /* NULL for the cheapest */
    uint32_t threads, ranks;
    char communicator[KJ_NAME_BYTES];
    char backend[KJ_NAME_BYTES], dump_after[KJ_NAME_BYTES], target[KJ_NAME_BYTES], cpu[KJ_NAME_BYTES];
    char name[KJ_NAME_BYTES];
};

typedef struct kj_context {
    kj_options options;   /* with the number of threads settled */
    const kj_ir *circuit; /* as written: canonical, with its parameters' names */
    const kj_native *backend;
    kj_usage *usage;
    bool is_noisy;        /* the circuit has a channel */
    uint32_t fit;         /* the most qubits for which two states fitted when the program was compiled */
    kj_group *group;      /* NULL unless the backend divides states between ranks */
    uint32_t least_local; /* qubits in a shard */
} kj_context;

#endif
