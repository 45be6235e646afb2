/* The limits of control groups, read from mock trees of /proc and /sys. */
#include "support/cgroup.h"

#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "tests/harness.h"

static const struct {
    const char *groups, *files[8][2];
    double cores, bytes;
} trees[] = {
    /* Version 2, in a container with its own namespace. */
    {"0::/\n",
     {{"cpu.max", "150000 100000\n"},
      {"memory.max", "1000\n"},
      {"memory.current", "900\n"},
      {"memory.stat", "anon 100\ninactive_anon 7\ninactive_file 300\nactive_file 500\n"}},
     1.5,
     900},
    /* A unit of systemd, whose slice has the tighter quota. */
    {"0::/a.slice/b:c.service\n",
     {{"a.slice/cpu.max", "20000 10000\n"},
      {"a.slice/b:c.service/cpu.max", "400000 100000\n"},
      {"a.slice/memory.max", "5000\n"},
      {"a.slice/b:c.service/memory.max", "2000\n"},
      {"other/cpu.max", "1000 100000\n"}},
     2,
     2000},
    {"0::/a\n", {{"a/cpu.max", "max 100000\n"}, {"a/memory.max", "max\n"}}, INFINITY, INFINITY},
    /* Version 1, beside an empty version 2. cpuset is not cpu. */
    {"5:cpuset:/x\n4:cpuacct,cpu:/a/b\n3:memory:/m\n0::/a/b\n",
     {{"cpu/x/cpu.cfs_quota_us", "1000\n"},
      {"cpu/x/cpu.cfs_period_us", "100000\n"},
      {"cpu/a/b/cpu.cfs_quota_us", "-1\n"},
      {"cpu/a/cpu.cfs_quota_us", "150000\n"},
      {"cpu/a/cpu.cfs_period_us", "50000\n"},
      {"memory/m/memory.limit_in_bytes", "1000\n"},
      {"memory/m/memory.usage_in_bytes", "600\n"},
      {"memory/m/memory.stat", "inactive_file 1\ntotal_inactive_file 20\ntotal_active_file 30\n"}},
     3,
     450},
    /* Version 1, in a container whose group is mounted as the root. */
    {"4:cpu,cpuacct:/docker/1f\n3:memory:/docker/1f\n",
     {{"cpu/cpu.cfs_quota_us", "50000\n"},
      {"cpu/cpu.cfs_period_us", "100000\n"},
      {"memory/memory.limit_in_bytes", "9223372036854771712\n"}},
     0.5,
     INFINITY},
    {"nonsense\n1:cpu\n\n", {{"cpu.max", "1000 100000\n"}}, INFINITY, INFINITY},
};

static void put(const char *root, const char *folder, const char *name, const char *text)
{
    char path[256];
    snprintf(path, sizeof path, "%s/%s/%s", root, folder, name);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    ck_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static int remove_entry(const char *path, const struct stat *details, int kind, struct FTW *walk)
{
    (void)details, (void)kind, (void)walk;
    return remove(path);
}

START_TEST(the_tightest_limit_binds)
{
    char root[] = "/tmp/ketjit-cgroup-XXXXXX";
    ck_assert(mkdtemp(root));
    ck_assert(isinf(kj_cgroup_cores(root)) && isinf(kj_cgroup_memory(root)));
    put(root, "proc/self", "cgroup", trees[_i].groups);
    for (size_t i = 0; i < 8 && trees[_i].files[i][0]; i++)
        put(root, "sys/fs/cgroup", trees[_i].files[i][0], trees[_i].files[i][1]);
    double cores = kj_cgroup_cores(root), bytes = kj_cgroup_memory(root);
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    ck_assert_double_eq(cores, trees[_i].cores);
    ck_assert_double_eq(bytes, trees[_i].bytes);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_tightest_limit_binds, 0, sizeof trees / sizeof *trees);
}
