/* Each line of /proc/self/cgroup is ID:CONTROLLERS:PATH. In version 2 it is "0::/a/b", and the group's files
 * are in /sys/fs/cgroup/a/b. In version 1 it is, say, "4:cpu,cpuacct:/a/b", and they are in
 * /sys/fs/cgroup/cpu/a/b. The limits of /a and / bind too. A container may have its own group mounted as /,
 * and no folders for the rest of the path, so a missing file sets no limit. */
#include "support/cgroup.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Version 1 writes "no limit" as a number above this, or as -1, which strtoull reads as one. */
static const double UNLIMITED = 0x1p62;

static FILE *open_in(const char *folder, const char *name)
{
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < (int)sizeof path ? fopen(path, "re") : NULL;
}

double kj_read_number(const char *folder, const char *name, const char *label, bool second, double otherwise)
{
    FILE *file = open_in(folder, name);
    if (!file)
        return otherwise;
    for (char line[256]; fgets(line, sizeof line, file);) {
        if (strncmp(line, label, strlen(label)) != 0)
            continue;
        char *start = line + strlen(label), *end;
        if (second)
            start += strcspn(start, " ");
        double number = (double)strtoull(start, &end, 10);
        otherwise = end > start ? number : otherwise;
        break;
    }
    fclose(file);
    return otherwise;
}

static double memory_of(const char *group, bool v1)
{
    double limit = kj_read_number(group, v1 ? "memory.limit_in_bytes" : "memory.max", "", false, INFINITY);
    if (limit >= UNLIMITED)
        return INFINITY;
    return limit - kj_read_number(group, v1 ? "memory.usage_in_bytes" : "memory.current", "", false, 0) +
           kj_read_number(group, "memory.stat", v1 ? "total_inactive_file " : "inactive_file ", false, 0) +
           kj_read_number(group, "memory.stat", v1 ? "total_active_file " : "active_file ", false, 0);
}

static double cores_of(const char *group, bool v1)
{
    double quota = kj_read_number(group, v1 ? "cpu.cfs_quota_us" : "cpu.max", "", false, INFINITY);
    if (quota >= UNLIMITED)
        return INFINITY;
    return quota / kj_read_number(group, v1 ? "cpu.cfs_period_us" : "cpu.max", "", !v1, 0);
}

static double tightest(const char *root, const char *controller, double (*limit_of)(const char *, bool))
{
    double least = INFINITY;
    FILE *file = open_in(root, "proc/self/cgroup");
    if (!file)
        return least;
    for (char line[1024]; fgets(line, sizeof line, file);) {
        char *path = line, group[PATH_MAX];
        strsep(&path, ":");
        char *controllers = strsep(&path, ":");
        if (!path)
            continue;
        bool v1 = *controllers, applies = !v1;
        while (controllers && !applies)
            applies = strcmp(strsep(&controllers, ","), controller) == 0;
        for (char *end = path + strcspn(path, "\n"); applies && end; end = strrchr(path, '/')) {
            *end = '\0';
            snprintf(group, sizeof group, "%s/sys/fs/cgroup/%s%s", root, v1 ? controller : "", path);
            least = fmin(least, limit_of(group, v1));
        }
    }
    fclose(file);
    return least;
}

double kj_cgroup_memory(const char *root)
{
    return tightest(root, "memory", memory_of);
}

double kj_cgroup_cores(const char *root)
{
    return tightest(root, "cpu", cores_of);
}
