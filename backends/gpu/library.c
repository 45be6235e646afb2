/* Finding a driver at run time, so that none is needed to build, and choosing among its devices. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "backends/gpu/device.h"

kj_status kj_open_library(const char *file, const char *what, const kj_symbol *symbols, size_t count,
                          kj_error **error)
{
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return kj_fail(error, KJ_UNSUPPORTED, "%s is not installed, or cannot be loaded: %s", what,
                       dlerror());
    for (size_t i = 0; i < count; i++) {
        void *function = dlsym(library, symbols[i].name);
        if (!function)
            return kj_fail(error, KJ_UNSUPPORTED, "%s is too old: %s has no %s", what, file, symbols[i].name);
        memcpy(symbols[i].place, (const void *)&function, sizeof function);
    }
    return KJ_OK;
}

kj_status kj_choose_device(uint32_t count, uint32_t usual, uint32_t *chosen, kj_error **error)
{
    const char *value = getenv("KETJIT_DEVICE");
    *chosen = usual;
    if (!value || !*value)
        return KJ_OK;
    char *end;
    unsigned long number = strtoul(value, &end, 10);
    if (*value < '0' || *value > '9' || *end || number >= count)
        return kj_fail(error, KJ_INVALID,
                       "KETJIT_DEVICE must be the number of a device, from 0 to %u, not '%s'", count - 1,
                       value);
    *chosen = (uint32_t)number;
    return KJ_OK;
}
