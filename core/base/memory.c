#include "base/memory.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { LARGE_BLOCK = 128 << 10 };

void *memory_granted(void *block) {
    if (!block) {
        fputs("moongate: out of memory\n", stderr);
        abort();
    }
    return block;
}

/* calloc writes zeros into memory that it reuses. The kernel gives such pages back zeroed too. */
static void release_pages(uint8_t *block, size_t size) {
    size_t page = (size_t)getpagesize(), skipped = -(uintptr_t)block % page;
    madvise(block + skipped, (size - skipped) / page * page, MADV_DONTNEED);
}

void *memory_new(size_t count, size_t size) {
    void *block = memory_granted(calloc(count ? count : 1, size));
    if (count * size >= LARGE_BLOCK)
        release_pages(block, count * size);
    return block;
}

void *memory_resize(void *block, size_t size) {
    return memory_granted(realloc(block, size));
}

char *memory_copy(const void *bytes, size_t size) {
    char *copy = memory_new(size + 1, 1);
    return size ? memcpy(copy, bytes, size) : copy;
}
