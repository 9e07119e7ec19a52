/* The allocator of one Lua state: pages of equal blocks, with no lock and no header per block. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/list.h"

enum { HEAP_GRAIN = 8, HEAP_LARGEST_BLOCK = 512, HEAP_CLASSES = HEAP_LARGEST_BLOCK / HEAP_GRAIN };

/* The spare pages can hold the garbage of one collection cycle under load. */
enum { HEAP_SPARE_PAGES = 64 };

struct heap {
    size_t used, limit;
    /* Growth past `limit` calls this. It is granted, since compiled code can crash on a refusal. */
    void (*on_excess)(struct heap *heap);
    struct list open[HEAP_CLASSES]; /* pages with a free block */
    struct list full, large;
    struct list spare;
    size_t spare_count;
};

void heap_init(struct heap *heap);

/* Frees everything, also the blocks that are still in use. */
void heap_close(struct heap *heap);

/* This is a lua_Alloc, and `owner` is the heap. */
void *heap_allocate(void *owner, void *block, size_t old_size, size_t size);
