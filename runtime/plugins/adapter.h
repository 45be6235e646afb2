/* A fragment as a backend that is not native gets it: lowered to the operations that the backend declares.
 * EXPECT and ADD are no product of gates. If it lacks those, the runtime applies them itself, and the backend
 * compiles each stretch of operations between them as a fragment of its own. */
#ifndef KJ_RUNTIME_PLUGINS_ADAPTER_H
#define KJ_RUNTIME_PLUGINS_ADAPTER_H

#include "backends/native.h"

typedef struct kj_stretch {
    kj_fragment fragment; /* a view of some of the whole one's ops */
    void *compiled;
    bool by_host;
} kj_stretch;

typedef struct kj_stretches {
    const kj_backend *backend;
    kj_stretch *items;
    size_t count;
} kj_stretches;

/* For ops that still have their numbers. False if memory ran out. */
bool kj_fit_matrices(const kj_backend *backend, kj_ir *ir);
/* Changes the fragment, and then borrows it. Release the stretches even after a failure. */
kj_status kj_stretches_compile(kj_stretches *stretches, const kj_backend *backend, kj_fragment *fragment,
                               kj_error **error);
void kj_stretches_release(kj_stretches *stretches);
/* Runs the job's fragment, which is the stretch's. */
kj_status kj_stretch_run(const kj_stretches *stretches, const kj_stretch *stretch, kj_job *job,
                         kj_error **error);

#endif
