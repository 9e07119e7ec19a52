#include "config/cpus.h"

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* One line of /proc/self/cgroup. */
struct membership {
    bool v2;
    const char *path;
};

/* 0 is no limit. */
static unsigned tighter(unsigned one, unsigned other) {
    return one && (!other || one < other) ? one : other;
}

static FILE *open_in(const char *folder, const char *name) {
    char path[PATH_MAX];
    bool fits = (size_t)snprintf(path, sizeof path, "%s/%s", folder, name) < sizeof path;
    return fits ? fopen(path, "re") : NULL;
}

/* The number in a file's `nth` word, from 0. It is 0 for "max", and if there is no such word. */
static long long read_number(const char *folder, const char *name, int nth) {
    char words[2][24] = {"", ""};
    FILE *file = open_in(folder, name);
    if (!file)
        return 0;
    int count = fscanf(file, "%23s %23s", words[0], words[1]);
    fclose(file);
    return nth < count ? strtoll(words[nth], NULL, 10) : 0;
}

static unsigned quota_of_folder(const char *folder, bool v2) {
    long long quota = read_number(folder, v2 ? "cpu.max" : "cpu.cfs_quota_us", 0);
    long long period = read_number(folder, v2 ? "cpu.max" : "cpu.cfs_period_us", v2 ? 1 : 0);
    if (quota <= 0 || period <= 0)
        return 0;
    long long cpus = (quota - 1) / period + 1;
    return cpus < UINT_MAX ? (unsigned)cpus : UINT_MAX;
}

/* The tightest quota from `point`/`below` up to the mount point. */
static unsigned quota_upwards(const char *root, const char *point, const char *below, bool v2) {
    char folder[PATH_MAX];
    if ((size_t)snprintf(folder, sizeof folder, "%s%s%s", root, point, below) >= sizeof folder)
        return 0;
    const char *rest = folder + strlen(root) + strlen(point);
    unsigned quota = quota_of_folder(folder, v2);
    for (char *slash; (slash = strrchr(rest, '/'));) {
        *slash = '\0';
        quota = tighter(quota, quota_of_folder(folder, v2));
    }
    return quota;
}

static bool lists_cpu(char *names) {
    while (names)
        if (!strcmp(strsep(&names, ",\n"), "cpu"))
            return true;
    return false;
}

/* mountinfo writes a space, tab, newline or backslash in a path as \ooo. */
static char *unescape(char *path) {
    char *to = path;
    for (const char *from = path; *from; to++) {
        bool escaped = *from == '\\' && strspn(from + 1, "01234567") >= 3;
        *to = (char)(escaped ? (from[1] - '0') * 64 + (from[2] - '0') * 8 + from[3] - '0' : *from);
        from += escaped ? 4 : 1;
    }
    *to = '\0';
    return path;
}

/* The part of `path` under the cgroup `top`, or NULL if it is elsewhere. */
static const char *path_below(const char *path, const char *top) {
    size_t size = strcmp(top, "/") ? strlen(top) : 0;
    if (strncmp(path, top, size) != 0 || (path[size] && path[size] != '/'))
        return NULL;
    /* A cgroup outside our namespace shows as /.. or /../NAME. */
    const char *below = path + size;
    return !strcmp(below, "/..") || !strncmp(below, "/../", 4) ? NULL : below;
}

/* A line is: ID PARENT DEVICE TOP POINT OPTIONS [TAGS] - TYPE SOURCE CONTROLLERS
 * where TOP is the cgroup that shows at POINT, which in a container is often not the root. */
static unsigned quota_of_mount(const char *root, char *line, struct membership cgroup) {
    char *tail = strstr(line, " - "), *words[5];
    if (!tail)
        return 0;
    *tail = '\0';
    tail += 3;
    for (size_t i = 0; i < 5; i++)
        words[i] = strsep(&line, " ");
    const char *type = strsep(&tail, " ");
    strsep(&tail, " ");
    bool controls_cpu =
        cgroup.v2 ? !strcmp(type, "cgroup2") : !strcmp(type, "cgroup") && lists_cpu(tail);
    const char *below =
        controls_cpu && words[4] ? path_below(cgroup.path, unescape(words[3])) : NULL;
    return below ? quota_upwards(root, unescape(words[4]), below, cgroup.v2) : 0;
}

static unsigned quota_of_cgroup(const char *root, struct membership cgroup) {
    FILE *mounts = open_in(root, "proc/self/mountinfo");
    if (!mounts)
        return 0;
    unsigned quota = 0;
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, mounts) > 0;)
        quota = tighter(quota, quota_of_mount(root, line, cgroup));
    free(line);
    fclose(mounts);
    return quota;
}

unsigned cpus_quota(const char *root) {
    FILE *cgroups = open_in(root, "proc/self/cgroup");
    if (!cgroups)
        return 0;
    unsigned quota = 0;
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, cgroups) > 0;) {
        char *rest = line; /* ID:CONTROLLERS:PATH, and v2 names no controllers */
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        if (!rest)
            continue;
        struct membership cgroup = {.v2 = !*controllers, .path = strsep(&rest, "\n")};
        if (cgroup.v2 || lists_cpu(controllers))
            quota = tighter(quota, quota_of_cgroup(root, cgroup));
    }
    free(line);
    fclose(cgroups);
    return quota;
}

unsigned cpus_available(void) {
    /* The kernel refuses a mask with fewer bits than it has CPUs, and it allows 8,192. */
    cpu_set_t mask[8192 / CPU_SETSIZE];
    int allowed = sched_getaffinity(0, sizeof mask, mask) ? 1 : CPU_COUNT_S(sizeof mask, mask);
    return tighter((unsigned)allowed, cpus_quota(""));
}
