#include "app/system.h"

#include <dirent.h>
#include <limits.h>
#include <malloc.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/log.h"
#include "limits/capacity.h"

/* A gateway without `max_connections` is expected to hold at least this many. */
enum { USUAL_CONNECTIONS = 5000 };

static void check_descriptors(const struct config *config) {
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});

    uint64_t wanted = 0;
    EACH_LISTENER (config, listener)
        if (!listener_has_datagrams(listener))
            wanted += listener->max_connections;
    wanted = wanted ? wanted : USUAL_CONNECTIONS;
    struct descriptor_plan plan = capacity_plan(config);
    if (plan.connections < wanted)
        LOG(LOG_WARN, "the descriptor limit is too low: raise `ulimit -Hn` or LimitNOFILE",
            log_number("limit", plan.limit),
            log_number("needed", plan.limit - plan.connections + wanted));
}

static unsigned long read_somaxconn(void) {
    char text[32];
    FILE *file = fopen("/proc/sys/net/core/somaxconn", "re");
    if (!file)
        return ULONG_MAX;
    unsigned long value = fgets(text, sizeof text, file) ? strtoul(text, NULL, 10) : ULONG_MAX;
    fclose(file);
    return value;
}

void system_prepare(const struct config *config) {
    /* Each cycle of a collector frees a few megabytes that the next one takes again. By default the
     * C library would hand them to the kernel in between, and fault them back in. */
    mallopt(M_TRIM_THRESHOLD, 8 << 20);
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
    /* SQLite's count of its memory takes one lock for all threads, and nobody reads it. */
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    check_descriptors(config);
    unsigned long somaxconn = read_somaxconn();
    for (size_t i = 0; i < config->listener_count; i++) {
        const struct listener_config *listener = &config->listeners[i];
        if (somaxconn < listener->backlog && !listener->connect &&
            !listener_has_datagrams(listener))
            LOG(LOG_WARN, "net.core.somaxconn is below the backlog: raise it with sysctl",
                log_text("listener", listener->block.name), log_number("somaxconn", somaxconn),
                log_number("backlog", listener->backlog));
    }
}

uint64_t system_count_descriptors(void) {
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return 0;
    uint64_t count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count - 1;
}

bool system_has_room_for_sinks(const struct config *old, const struct config *fresh,
                               struct error *error) {
    enum { PER_SINK = 2, SPARE = 16 };
    uint64_t needed = 0;
    for (size_t i = 0; i < fresh->sink_count; i++)
        needed += config_has_push_sink(fresh, i) && !config_has_push_sink(old, i) ? PER_SINK : 0;
    if (!needed)
        return true;
    EACH_LISTENER (fresh, it) /* Each may get new sockets first. */
        needed += listener_has_datagrams(it) ? fresh->gateway.reactors : 1;
    return system_count_descriptors() + needed + SPARE <= capacity_plan(fresh).limit ||
           error_set(error,
                     "%s:1: too few descriptors are free for the new sinks: raise `ulimit -Hn` or "
                     "LimitNOFILE",
                     fresh->source.path);
}

bool system_ends_container(void) {
    static const char *const INITS[] = {"docker-init\n", "tini\n",      "tini-static\n",
                                        "dumb-init\n",   "catatonit\n", "podman-init\n"};
    char name[32] = "";
    FILE *file = getppid() == 1 ? fopen("/proc/1/comm", "re") : NULL;
    bool is_named = file && fgets(name, sizeof name, file);
    if (file)
        fclose(file);
    for (size_t i = 0; is_named && i < COUNT_OF(INITS); i++)
        if (!strcmp(name, INITS[i]))
            return true;
    return getpid() == 1;
}

char *system_own_path(void) {
    const char *path = (const char *)getauxval(AT_EXECFN); // NOLINT(performance-no-int-to-ptr)
    return memory_copy(path, strlen(path));
}
