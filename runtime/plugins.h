/* Finding and loading backends. One that has loaded stays for the life of the process. */
#ifndef KJ_RUNTIME_PLUGINS_H
#define KJ_RUNTIME_PLUGINS_H

#include "backends/host.h"

kj_status kj_backend_find(const char *name, const kj_backend **backend, kj_error **error);

#endif
