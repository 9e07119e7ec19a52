#include "io/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"

/* A new folder outlasts a power cut only once its parent is synced. */
static void sync_parent(const char *path) {
    char *copy = memory_copy(path, strlen(path));
    int parent = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (parent >= 0) {
        fsync(parent);
        close(parent);
    }
    free(copy);
}

bool folder_make(const char *path, struct error *error) {
    bool made = true;
    for (size_t end = 0; made && path[end];) {
        end += strspn(path + end, "/");
        end += strcspn(path + end, "/");
        char *part = memory_copy(path, end);
        if (!mkdir(part, S_IRWXU | S_IRGRP | S_IXGRP))
            sync_parent(part);
        else if (errno != EEXIST)
            made = error_set(error, "cannot make the folder %s: %s", part, strerror(errno));
        free(part);
    }
    return made;
}
