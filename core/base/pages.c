#include "base/pages.h"

#include <stdlib.h>

#include "base/memory.h"

void *pages_reach(struct pages *pages, uint32_t index) {
    while (index >= pages->capacity) {
        size_t count = pages->capacity / PAGES_ITEMS;
        pages->pages = memory_resize(pages->pages, (count + 1) * sizeof *pages->pages);
        pages->pages[count] = memory_new(PAGES_ITEMS, pages->item_size);
        pages->capacity += PAGES_ITEMS;
    }
    return pages_at(pages, index);
}

void pages_free(struct pages *pages) {
    for (size_t i = 0; i < pages->capacity / PAGES_ITEMS; i++)
        free(pages->pages[i]);
    free(pages->pages);
    *pages = (struct pages){.item_size = pages->item_size};
}
