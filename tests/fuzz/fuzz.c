#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

#include "base/memory.h"

static void (*chosen)(struct slice input);
static struct buffer *buffers[16];
static size_t buffer_count;

void fuzz_add(const char *name, void (*run)(struct slice input)) {
    const char *wanted = getenv("FUZZ_TARGET");
    if (!wanted)
        puts(name);
    else if (!strcmp(name, wanted))
        chosen = run;
}

void fuzz_fail(const char *file, int line, const char *cause) {
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, cause);
    abort();
}

uint8_t fuzz_byte(struct slice *input) {
    return input->size ? slice_take(input, 1).bytes[0] : 0;
}

struct buffer **fuzz_buffer(void) {
    CHECK(buffer_count < COUNT_OF(buffers));
    return &buffers[buffer_count++];
}

const char *fuzz_text(struct slice bytes) {
    struct buffer **text = fuzz_buffer();
    buffer_append(text, bytes);
    buffer_append(text, slice_of("", 1));
    return (const char *)buffer_slice(*text).bytes;
}

struct slice cutter_next(struct cutter *cutter) {
    free(cutter->piece);
    cutter->piece = NULL;
    if (!cutter->rest.size)
        return cutter->rest;
    cutter->random = cutter->random * 1664525 + 1013904223;
    size_t size = cutter->most ? 1 + (cutter->random >> 16) % cutter->most : SIZE_MAX;
    size = size < cutter->rest.size ? size : cutter->rest.size;
    cutter->piece = memory_new(size, 1);
    return slice_of(memcpy(cutter->piece, slice_take(&cutter->rest, size).bytes, size), size);
}

struct slice fuzz_cuts(struct slice stream, const void *context,
                       void (*read)(struct cutter *, const void *context, struct buffer **log)) {
    static const size_t MOST[] = {0, 1, 24};
    struct buffer **logs[COUNT_OF(MOST)];
    for (size_t i = 0; i < COUNT_OF(MOST); i++) {
        struct cutter cutter = {stream, MOST[i], (uint32_t)crc32_z(0, stream.bytes, stream.size)};
        read(&cutter, context, logs[i] = fuzz_buffer());
        free(cutter.piece);
        CHECK(slice_equal(buffer_slice(*logs[0]), buffer_slice(*logs[i])));
    }
    return buffer_slice(*logs[0]);
}

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* With no target named, the names have been printed. */
int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    if (!chosen)
        exit(getenv("FUZZ_TARGET") ? EXIT_FAILURE : EXIT_SUCCESS);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    chosen(slice_of(bytes, size));
    while (buffer_count)
        buffer_release(&buffers[--buffer_count]);
    CHECK(!buffer_usage().held);
    return 0;
}
