#include "admin/address_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/hash.h"

static unsigned long long hash_text(const struct config *config) {
    return hash_bytes(&(struct hash_key){0}, config->source.text);
}

/* The file has the line "PID SCHEME ADDRESS CONFIG", and one with a hash of the config's text. */
static bool find_paths(const struct config *config, char file[PATH_MAX], char source[PATH_MAX]) {
    snprintf(file, PATH_MAX, "%s/admin.address", config->gateway.data_dir);
    return realpath(config->source.path, source);
}

void address_file_write(const struct config *config, const struct address *address) {
    char path[PATH_MAX], source[PATH_MAX];
    if (!find_paths(config, path, source))
        return;
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NONBLOCK, 0600);
    if (fd < 0)
        return;
    dprintf(fd, "%d %s %s %s\n%llx\n", getpid(), config->admin.tls.block.line ? "https" : "http",
            address_format(address).text, source, hash_text(config));
    close(fd);
}

bool address_file_read(struct admin_endpoint *endpoint, const struct config *config) {
    char path[PATH_MAX], source[PATH_MAX], line[2 * PATH_MAX] = "";
    FILE *file = find_paths(config, path, source) ? fopen(path, "re") : NULL;
    if (!file)
        return false;
    line[fread(line, 1, sizeof line - 1, file)] = '\0';
    fclose(file);
    char *rest = line;
    const char *pid = strsep(&rest, " "), *scheme = strsep(&rest, " ");
    const char *address = strsep(&rest, " "), *writers_source = strsep(&rest, "\n");
    if (!rest || strcmp(writers_source, source) != 0)
        return false;
    endpoint->is_tls = !strcmp(scheme, "https");
    endpoint->has_other_config = *rest && strtoull(rest, NULL, 16) != hash_text(config);
    return (!kill((pid_t)strtol(pid, NULL, 10), 0) || errno == EPERM) &&
           address_parse_peer(&endpoint->address, address);
}
