/* A growing array whose items never move. Items start zeroed. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { PAGES_ITEMS = 256 };

struct pages {
    size_t item_size;
    uint8_t **pages;
    uint32_t capacity; /* in items */
};

/* Makes every index up to `index` valid, and returns that item. */
void *pages_reach(struct pages *pages, uint32_t index);

void pages_free(struct pages *pages);

static inline void *pages_at(const struct pages *pages, uint32_t index) {
    return pages->pages[index / PAGES_ITEMS] + index % PAGES_ITEMS * pages->item_size;
}
