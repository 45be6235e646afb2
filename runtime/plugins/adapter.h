/* Makes a native backend of a public plugin. */
#ifndef KJ_RUNTIME_PLUGINS_ADAPTER_H
#define KJ_RUNTIME_PLUGINS_ADAPTER_H

#include "backends/native.h"

typedef kj_status (*kj_plugin_entry)(const kj_services *services, const kj_backend **backend,
                                     kj_error **error);

/* Calls the entry point, and checks what it gives. The result lasts for ever. `path` is for errors. */
kj_status kj_adapter_open(const char *path, kj_plugin_entry entry, const kj_native **backend,
                          kj_error **error);

#endif
