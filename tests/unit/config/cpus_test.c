#include "config/cpus.h"

#include <ftw.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "test.h"

#define CGROUP "proc/self/cgroup"
#define MOUNTS "proc/self/mountinfo"
#define ROOT_MOUNT "20 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n"
#define V2_MOUNT "30 20 0:26 / /cg rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
#define V1_MOUNTS(top)                                                                             \
    ROOT_MOUNT "31 20 0:27 " top " /cg/set ro - cgroup cgroup rw,cpuset\n"                         \
               "32 20 0:28 " top " /cg/cpu ro master:9 - cgroup cgroup rw,cpuacct,cpu\n"

/* The quota on a machine with these files, given as paths and contents in turn. */
#define QUOTA(...) quota_with((const char *[]){__VA_ARGS__, NULL})

static void write_file(const char *root, const char *name, const char *content) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "we");
    assert_true(file && fputs(content, file) >= 0 && !fclose(file));
}

static int remove_file(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static unsigned quota_with(const char *const *files) {
    char root[] = P_tmpdir "/moongate-cpus-XXXXXX";
    assert_non_null(mkdtemp(root));
    for (; *files; files += 2)
        write_file(root, files[0], files[1]);
    unsigned quota = cpus_quota(root);
    assert_int_equal(nftw(root, remove_file, 8, FTW_DEPTH | FTW_PHYS), 0);
    return quota;
}

TEST(cpus_quota_rounds_up_and_ignores_nonsense) {
    static const struct {
        const char *text;
        unsigned cpus;
    } CASES[] = {
        {"200000 100000\n", 2},
        {"200001 100000\n", 3},
        {"1000 100000\n", 1},
        {"max 100000\n", 0},
        {"100000 0\n", 0},
        {"100000\n", 0},
        {"", 0},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++)
        assert_int_equal(QUOTA(CGROUP, "0::/\n", MOUNTS, V2_MOUNT, "cg/cpu.max", CASES[i].text),
                         CASES[i].cpus);
}

TEST(cpus_quota_is_the_tightest_of_the_ancestors) {
    assert_int_equal(QUOTA(CGROUP, "0::/a/b:c/d/e\n", MOUNTS, V2_MOUNT, "cg/a/cpu.max", "800 100",
                           "cg/a/b:c/cpu.max", "300 100", "cg/a/b:c/d/cpu.max", "max 100",
                           "cg/a/b:c/d/e/cpu.max", "500 100", "cg/sibling/cpu.max", "100 100",
                           "cpu.max", "100 100"),
                     3);
}

TEST(cpus_quota_reads_v1_beside_v2) {
    assert_int_equal(
        QUOTA(CGROUP, "5:cpuset:/x\n4:cpu,cpuacct:/a\n0::/a\n", MOUNTS, V1_MOUNTS("/") V2_MOUNT,
              "cg/cpu/cpu.cfs_quota_us", "-1\n", "cg/cpu/cpu.cfs_period_us", "100\n",
              "cg/cpu/a/cpu.cfs_quota_us", "250\n", "cg/cpu/a/cpu.cfs_period_us", "100\n",
              "cg/cpu/x/cpu.cfs_quota_us", "100\n", "cg/cpu/x/cpu.cfs_period_us", "100\n"),
        3);
}

static unsigned quota_in_container(const char *cgroup, const char *mounts) {
    return QUOTA(CGROUP, cgroup, MOUNTS, mounts, "cg/cpu/cpu.cfs_quota_us", "400\n",
                 "cg/cpu/cpu.cfs_period_us", "100\n");
}

TEST(cpus_quota_finds_a_containers_own_cgroup_at_the_mount_point) {
    assert_int_equal(quota_in_container("4:cpu:/\n", V1_MOUNTS("/")), 4);
    assert_int_equal(quota_in_container("4:cpu:/box/1\n", V1_MOUNTS("/box/1")), 4);
    assert_int_equal(quota_in_container("4:cpu:/box/1/app\n", V1_MOUNTS("/box/1")), 4);
    assert_int_equal(quota_in_container("4:cpu:/a\\x2d b\n", V1_MOUNTS("/a\\134x2d\\040b")), 4);
}

TEST(cpus_quota_ignores_cgroups_that_are_not_ours) {
    assert_int_equal(quota_in_container("4:cpu:/box/12\n", V1_MOUNTS("/box/1")), 0);
    assert_int_equal(quota_in_container("4:cpu:/../other\n", V1_MOUNTS("/")), 0);
    assert_int_equal(quota_in_container("4:cpuacct:/\n", V1_MOUNTS("/")), 0);
    assert_int_equal(quota_in_container("junk\n4:cpu:/\n", "junk\n1 - cgroup x cpu\n - \n"), 0);
    assert_int_equal(QUOTA(CGROUP, "0::/\n"), 0);
    assert_int_equal(QUOTA(MOUNTS, V2_MOUNT), 0);
}

TEST(cpus_available_follows_the_affinity_mask) {
    cpu_set_t before, one;
    assert_int_equal(sched_getaffinity(0, sizeof before, &before), 0);
    assert_in_range(cpus_available(), 1, CPU_COUNT(&before));
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    unsigned available = cpus_available();
    assert_int_equal(sched_setaffinity(0, sizeof before, &before), 0);
    assert_int_equal(available, 1);
}
