/* The limits that Linux's control groups, version 1 or 2, set on this process. */
#ifndef KJ_SUPPORT_CGROUP_H
#define KJ_SUPPORT_CGROUP_H

#include <stdbool.h>

/* Each gives the tightest limit of the process's group and its ancestors, or INFINITY. `root` is the folder
 * that holds proc/ and sys/: "" for the system's. */

/* The bytes that may still be allocated, counting the page cache that the kernel would reclaim. */
double kj_cgroup_memory(const char *root);
/* The CPU quota, in cores. */
double kj_cgroup_cores(const char *root);

/* The first or second number after `label` at the start of a line of the file, or `otherwise`. */
double kj_read_number(const char *folder, const char *name, const char *label, bool second, double otherwise);

#endif
