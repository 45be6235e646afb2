/* Finding a driver at run time, so that none is needed to build, and choosing among its devices. */
#ifndef KJ_BACKENDS_GPU_LIBRARY_H
#define KJ_BACKENDS_GPU_LIBRARY_H

#include "support/error.h"

typedef struct kj_symbol {
    const char *name;
    void *place; /* of a pointer to a function */
} kj_symbol;

/* `what` names the library in errors. It is never unloaded. */
kj_status kj_open_library(const char *file, const char *what, const kj_symbol *symbols, size_t count,
                          kj_error **error);
/* KETJIT_DEVICE, or else `usual`. */
kj_status kj_choose_device(uint32_t count, uint32_t usual, uint32_t *chosen, kj_error **error);

#endif
