#include "ctl/download.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/folder.h"

bool download_open(struct download *download, const char *path, struct error *error) {
    *download = (struct download){stdout, path};
    if (!strcmp(path, "-"))
        return !isatty(STDOUT_FILENO) || error_set(error, "standard output is a terminal");
    struct stat file;
    if (!stat(path, &file) && !S_ISREG(file.st_mode))
        return error_set(error, "%s is no regular file: give a file's name, or - for a pipe", path);
    snprintf(download->draft, sizeof download->draft, "%s-wal", path);
    if (!stat(download->draft, &file))
        return error_set(error, "%s is a database in use, as %s shows", path, download->draft);
    snprintf(download->draft, sizeof download->draft, "%s.partial-XXXXXX", path);
    int fd = mkstemp(download->draft);
    download->file = fd < 0 ? NULL : fdopen(fd, "wb");
    return download->file || error_set(error, "cannot write %s: %s", path, strerror(errno));
}

bool download_close(struct download *download, bool whole, struct error *error) {
    bool written = !fflush(download->file) && !ferror(download->file);
    if (written && whole && download->file != stdout)
        written = file_sync(download->draft) && !rename(download->draft, download->path) &&
                  file_sync_parent(download->path);
    if (!written)
        error_set(error, "cannot write %s: %s", download->path, strerror(errno));
    if (download->file != stdout) {
        fclose(download->file);
        unlink(download->draft);
    }
    return written;
}
