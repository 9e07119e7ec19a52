#include "vm/region.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"

/* Far from the libraries, beside which LuaJIT needs room for its machine code, and where the
 * sanitizers allow a program's memory. */
#define HIGHEST UINT64_C(0x555000000000)
#define SPAN (UINT64_C(1) << 31)

enum { PLACES = 1024 };

void region_open(struct region *region) {
    *region = (struct region){0};
    for (uint64_t i = 1; i <= PLACES; i++) {
        void *wanted = (void *)(uintptr_t)(HIGHEST - i * SPAN); // NOLINT(performance-no-int-to-ptr)
        void *got = mmap(wanted, SPAN, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (got == wanted)
            *region = (struct region){got, SPAN};
        if (got == wanted || got == MAP_FAILED)
            return;
        munmap(got, SPAN);
    }
}

void region_close(struct region *region) {
    if (region->start)
        munmap(region->start, region->size);
}

void *region_take(struct region *region) {
    void *page = region->returned;
    if (page) {
        region->returned = *(void **)page;
        return page;
    }
    if (region->used == region->size ||
        mprotect(region->start + region->used, REGION_PAGE, PROT_READ | PROT_WRITE))
        return memory_aligned(REGION_PAGE);
    region->used += REGION_PAGE;
    return region->start + region->used - REGION_PAGE;
}

void region_return(struct region *region, void *page) {
    if (!region_holds(region, page)) {
        free(page);
        return;
    }
    size_t kept = (size_t)getpagesize(); /* for the pointer */
    madvise((uint8_t *)page + kept, REGION_PAGE - kept, MADV_DONTNEED);
    *(void **)page = region->returned;
    region->returned = page;
}
