/* Finding and loading backends. One that has loaded stays for the life of the process. */
#ifndef KJ_RUNTIME_PLUGINS_LOAD_H
#define KJ_RUNTIME_PLUGINS_LOAD_H

#include "backends/native.h"

kj_status kj_backend_find(const char *name, const kj_native **backend, kj_error **error);

#endif
