#include "app/files.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#include "base/memory.h"
#include "wire/sha256.h"

enum { ADDRESS_LIMIT = 1024, FILE_LIMIT = 256 << 20, TOTAL_LIMIT = 1 << 30, QUIET_SECONDS = 3 };

static const char STILL_WRITTEN[] = "it was written to within the last 3 seconds";

struct open_file {
    struct file file;
    struct list link;
    struct stat identity;
    size_t users;
    uint32_t users_at[ADDRESS_LIMIT]; /* by the address of their thread */
    uint8_t content[];
};

static bool same_version(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

static struct open_file *refuse(struct file_error *error, const char *code, const char *cause) {
    error->code = code;
    error_set(&error->cause, "%s", cause);
    return NULL;
}

/* These refuse a lease even when nobody writes to the file. */
static bool is_remote(int fd) {
    struct statfs system;
    return fstatfs(fd, &system) || system.f_type == NFS_SUPER_MAGIC ||
           system.f_type == CIFS_SUPER_MAGIC || system.f_type == SMB2_SUPER_MAGIC;
}

/* Returns why the file may be unfinished, or NULL. The kernel grants a read lease only while nobody
 * has the file open for writing. Only the file's owner and a process with CAP_LEASE may ask, so
 * others go by the time of the last write. */
static const char *why_unfinished(int fd, const struct stat *identity) {
    if (!is_remote(fd)) {
        fcntl(fd, F_SETSIG, SIGURG); /* A writer's arrival would send SIGIO, which is fatal. */
        if (!fcntl(fd, F_SETLEASE, F_RDLCK)) {
            fcntl(fd, F_SETLEASE, F_UNLCK);
            return NULL;
        }
        if (errno == EAGAIN)
            return "a program has it open for writing";
    }
    /* Only a write sets both times. A later rename or change of mode shows that the copy has ended.
     */
    bool was_last_written = identity->st_mtim.tv_sec == identity->st_ctim.tv_sec &&
                            identity->st_mtim.tv_nsec == identity->st_ctim.tv_nsec;
    bool is_recent = llabs(time(NULL) - identity->st_mtime) < QUIET_SECONDS;
    return was_last_written && is_recent ? STILL_WRITTEN : NULL;
}

static struct open_file *read_whole(int fd, const struct stat *identity, struct file_error *error) {
    const char *unfinished = why_unfinished(fd, identity);
    if (unfinished)
        return refuse(error, "file_busy", unfinished);
    size_t size = (size_t)identity->st_size, done = 0;
    struct open_file *open = calloc(1, sizeof *open + size);
    if (!open)
        return refuse(error, "busy", "there is not enough memory for it");
    for (ssize_t count; done < size && (count = read(fd, open->content + done, size - done)) > 0;)
        done += (size_t)count;
    bool has_changed = !fstat(fd, &open->identity) && !same_version(&open->identity, identity);
    if (has_changed || done < size) {
        free(open);
        return has_changed ? refuse(error, "file_busy", STILL_WRITTEN)
                           : refuse(error, "bad_file", "reading it failed");
    }
    open->file = (struct file){open->content, size};
    sha256_of(slice_of(open->content, size), open->file.sha256);
    return open;
}

/* Transfers of the same version of a file share its content. */
static struct open_file *find_or_read(struct list *files, int fd, struct file_error *error) {
    struct stat identity;
    if (fstat(fd, &identity) || !S_ISREG(identity.st_mode) || identity.st_size > FILE_LIMIT)
        return refuse(error, "bad_file", "it is not a regular file of at most 256 MiB");
    size_t total = (size_t)identity.st_size;
    for (struct list *link = files->next; link != files; link = link->next) {
        struct open_file *open = CONTAINER_OF(link, struct open_file, link);
        if (same_version(&open->identity, &identity))
            return open;
        total += open->file.size;
    }
    if (total > TOTAL_LIMIT)
        return refuse(error, "busy", "the files being sent would take more than 1 GiB");
    struct open_file *open = read_whole(fd, &identity, error);
    if (open)
        list_append(files, &open->link);
    return open;
}

const struct file *files_open(struct list *files, const char *path, unsigned address,
                              struct file_error *error) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* Opening a pipe must not block. */
    if (fd < 0) {
        refuse(error, errno == ENOENT || errno == ENOTDIR ? "unknown_file" : "bad_file",
               strerror(errno));
        return NULL;
    }
    struct open_file *found = find_or_read(files, fd, error);
    close(fd);
    if (!found)
        return NULL;
    found->users++;
    found->users_at[address]++;
    return &found->file;
}

void files_close(struct list *files, const struct MAIN_CLOSE_FILE *close) {
    for (struct list *link = files->next, *next; link != files; link = next) {
        next = link->next;
        struct open_file *open = CONTAINER_OF(link, struct open_file, link);
        uint32_t closed = close->file ? close->file == &open->file : open->users_at[close->address];
        open->users_at[close->address] -= closed;
        open->users -= closed;
        if (!open->users) {
            list_remove(link);
            free(open);
        }
    }
}

void files_clear(struct list *files) {
    for (struct list *link; (link = list_shift(files));)
        free(CONTAINER_OF(link, struct open_file, link));
}
