/* Finding and loading backends. One that has loaded stays for the life of the process. */
#ifndef KJ_RUNTIME_PLUGINS_LOAD_H
#define KJ_RUNTIME_PLUGINS_LOAD_H

#include "backends/native.h"

kj_status kj_backend_find(const char *name, const kj_native **backend, kj_error **error);
/* Fills a zeroed text with the path of a program that is installed beside the backends. */
kj_status kj_helper_find(const char *name, kj_text *path, kj_error **error);
/* What is wrong with a shared library that would harm the dynamic loader, such as "is cut short"; or NULL.
 * `build` gets a hash of its notes, which hold the linker's hash of the whole; or 0 if it has none. */
const char *kj_inspect_library(const char *path, uint64_t *build);

#endif
