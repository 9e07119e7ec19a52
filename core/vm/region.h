/* 2 GiB of addresses that one Lua state takes its pages from. Debian 12's LuaJIT cuts an address to
 * 32 bits where compiled code stores a constant in an upvalue and that object lies further than
 * this from the state, so the two must not come from wherever malloc likes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { REGION_PAGE = 64 << 10 };

struct region {
    uint8_t *start;
    size_t size, used;
    void *returned; /* each returned page points to the next */
};

void region_open(struct region *region);

/* Frees every page in the region. */
void region_close(struct region *region);

/* A page at a multiple of its size. Once the region is used up, pages come from malloc. */
void *region_take(struct region *region);
void region_return(struct region *region, void *page);

static inline bool region_holds(const struct region *region, const void *block) {
    return (uintptr_t)block - (uintptr_t)region->start < region->size;
}
