#include "io/folder.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"

bool folder_make(const char *path, struct error *error) {
    bool made = true;
    for (size_t end = 0; made && path[end];) {
        end += strspn(path + end, "/");
        end += strcspn(path + end, "/");
        char *part = memory_copy(path, end);
        if (mkdir(part, S_IRWXU | S_IRGRP | S_IXGRP) && errno != EEXIST)
            made = error_set(error, "cannot make the folder %s: %s", part, strerror(errno));
        free(part);
    }
    return made;
}
