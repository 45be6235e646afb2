/* Finding and loading backends. One that has loaded stays for the life of the process. */
#ifndef KJ_RUNTIME_PLUGINS_LOAD_H
#define KJ_RUNTIME_PLUGINS_LOAD_H

#include "backends/native.h"

kj_status kj_backend_find(const char *name, const kj_backend **backend, kj_error **error);
/* For the result of a plugin's function, which may have left `cause` NULL. Takes over the cause. */
kj_status kj_plugin_status(kj_status status, kj_error **cause, kj_error **error);

#endif
