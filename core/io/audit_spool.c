#include "io/audit_spool.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include "base/clock.h"
#include "base/log.h"

enum { HALF = 512 << 10, SIZE = 2 * HALF };

/* The checksum shows an entry that a crash or a power cut has left half written. */
struct entry {
    uint64_t number;
    uint32_t size, checksum;
};

static uint32_t checksum_of(uint64_t number, struct slice record) {
    return (uint32_t)crc32(crc32(0, (const uint8_t *)&number, sizeof number), record.bytes,
                           (uInt)record.size);
}

/* The blocks are allocated first, since a write to a mapping cannot report a full disk. */
static uint8_t *map(const char *data_dir, int flags) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/" AUDIT_SPOOL_FILE, data_dir);
    int fd = open(path, O_RDWR | O_CLOEXEC | flags, 0600);
    if (fd < 0)
        return NULL;
    int failure = posix_fallocate(fd, 0, SIZE);
    void *bytes =
        failure ? MAP_FAILED : mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    failure = failure ? failure : errno;
    close(fd);
    errno = failure;
    return bytes == MAP_FAILED ? NULL : bytes;
}

void audit_spool_open(struct audit_spool *spool, const char *data_dir) {
    *spool = (struct audit_spool){map(data_dir, O_CREAT), .last = clock_unix_us()};
    if (!spool->bytes)
        LOG(LOG_WARN, "cannot make " AUDIT_SPOOL_FILE ", so a crash can lose audit events",
            log_text("error", strerror(errno)));
}

static void forget_entries(struct audit_spool *spool) {
    for (size_t half = 0; half < SIZE; half += HALF)
        memset(spool->bytes + half, 0, sizeof(struct entry));
}

uint64_t audit_spool_add(struct audit_spool *spool, struct slice record) {
    uint64_t number = ++spool->last;
    size_t span = sizeof(struct entry) + record.size;
    if (!spool->bytes || span >= HALF)
        return number;
    if (!spool->used)
        forget_entries(spool); /* They are an earlier process's. */
    if (spool->used % HALF + span >= HALF)
        spool->used = spool->used < HALF ? HALF : 0;
    struct entry entry = {number, (uint32_t)record.size, checksum_of(number, record)};
    memcpy(mempcpy(spool->bytes + spool->used, &entry, sizeof entry), record.bytes, record.size);
    spool->used += span;
    return number;
}

void audit_spool_close(struct audit_spool *spool, bool is_stored) {
    if (!spool->bytes)
        return;
    if (is_stored && spool->used)
        forget_entries(spool);
    munmap(spool->bytes, SIZE);
    spool->bytes = NULL;
}

/* Returns the number of the entry at the front of `rest`, or 0 if there is no whole one. */
static uint64_t take_entry(struct slice *rest, struct slice *record) {
    struct entry entry;
    if (rest->size < sizeof entry)
        return 0;
    memcpy(&entry, slice_take(rest, sizeof entry).bytes, sizeof entry);
    if (entry.size > rest->size)
        return 0;
    *record = slice_take(rest, entry.size);
    return entry.checksum == checksum_of(entry.number, *record) ? entry.number : 0;
}

static uint64_t first_number(struct slice half) {
    return take_entry(&half, &(struct slice){0});
}

void audit_spool_recover(const char *data_dir, uint64_t stored, audit_spool_taker *take,
                         void *context) {
    uint8_t *bytes = map(data_dir, 0);
    if (!bytes)
        return;
    struct slice halves[] = {slice_of(bytes, HALF), slice_of(bytes + HALF, HALF)};
    size_t older = first_number(halves[1]) < first_number(halves[0]);
    for (size_t i = 0; i < 2; i++) {
        struct slice rest = halves[older ^ i], record;
        for (uint64_t next = first_number(rest); next && take_entry(&rest, &record) == next; next++)
            if (next > stored)
                take(context, next, record);
    }
    munmap(bytes, SIZE);
}
