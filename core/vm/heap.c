#include "vm/heap.h"

#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

/* An empty page can serve any size, so a peak of one size ties up no memory afterwards. */
enum { PAGE_SIZE = 64 << 10 };

/* Leaves room for the C library's header of the next page, so that pages lie without gaps. */
enum { PAGE_USABLE = PAGE_SIZE - 2 * sizeof(size_t) };

struct page {
    struct list link;
    void *freed;     /* each free block points to the next */
    uint8_t *unused; /* nothing from here on was ever handed out */
    uint32_t taken, capacity;
};

static size_t class_of(size_t size) {
    return (size - 1) / HEAP_GRAIN;
}

static size_t block_size(size_t size_class) {
    return (size_class + 1) * HEAP_GRAIN;
}

static void move_page(struct page *page, struct list *to) {
    list_remove(&page->link);
    list_append(to, &page->link);
}

static __attribute__((noinline)) void open_page(struct heap *heap, size_t size_class) {
    struct page *page = (struct page *)list_shift(&heap->spare);
    if (page)
        heap->spare_count--;
    else
        page = memory_granted(memalign(PAGE_SIZE, PAGE_USABLE));
    *page = (struct page){
        .unused = (uint8_t *)(page + 1),
        .capacity = (uint32_t)((PAGE_USABLE - sizeof *page) / block_size(size_class)),
    };
    list_append(&heap->open[size_class], &page->link);
}

static __attribute__((noinline)) void *retire_page(struct heap *heap, struct page *page) {
    list_remove(&page->link);
    if (heap->spare_count == HEAP_SPARE_PAGES) {
        free(page);
    } else {
        list_append(heap->spare.next, &page->link); /* first, while it is in the CPU's cache */
        heap->spare_count++;
    }
    return NULL;
}

/* Large blocks come from the C library, after a link by which `heap_close` finds them. */
static __attribute__((noinline)) void *resize_large(struct heap *heap, void *block, size_t size) {
    struct list *link = block ? (struct list *)block - 1 : NULL;
    if (link)
        list_remove(link);
    if (!size) {
        free(link);
        return NULL;
    }
    link = memory_resize(link, sizeof *link + size);
    list_append(&heap->large, link);
    return link + 1;
}

static inline void *take_from(struct heap *heap, struct page *page, size_t size_class) {
    void *block = page->freed;
    if (block) {
        page->freed = *(void **)block;
    } else {
        block = page->unused;
        page->unused += block_size(size_class);
    }
    if (++page->taken == page->capacity)
        move_page(page, &heap->full);
    return block;
}

static void *take(struct heap *heap, size_t size) {
    if (size > HEAP_LARGEST_BLOCK)
        return resize_large(heap, NULL, size);
    size_t size_class = class_of(size);
    if (list_empty(&heap->open[size_class]))
        open_page(heap, size_class);
    return take_from(heap, (struct page *)heap->open[size_class].next, size_class);
}

/* Returns NULL, so that `heap_allocate` can end in a call to it. */
static inline void *release(struct heap *heap, void *block, size_t size) {
    if (size > HEAP_LARGEST_BLOCK)
        return resize_large(heap, block, 0);
    struct page *page = (struct page *)((uint8_t *)block - (uintptr_t)block % PAGE_SIZE);
    *(void **)block = page->freed;
    page->freed = block;
    if (page->taken-- == page->capacity)
        move_page(page, &heap->open[class_of(size)]);
    else if (page->taken == 0)
        return retire_page(heap, page);
    return NULL;
}

static __attribute__((noinline)) void *resize(struct heap *heap, void *block, size_t old_size,
                                              size_t size) {
    if (heap->used > heap->limit)
        heap->on_excess(heap);
    if (!block)
        return take(heap, size);
    if (old_size > HEAP_LARGEST_BLOCK && size > HEAP_LARGEST_BLOCK)
        return resize_large(heap, block, size);
    void *moved = memcpy(take(heap, size), block, old_size < size ? old_size : size);
    release(heap, block, old_size);
    return moved;
}

/* Every call from here is a tail call, so the usual cases need no stack frame. */
void *heap_allocate(void *owner, void *block, size_t old_size, size_t size) {
    struct heap *heap = owner;
    heap->used += size - old_size;
    if (size == 0)
        return block ? release(heap, block, old_size) : NULL;
    size_t size_class = class_of(size);
    if (block || size > HEAP_LARGEST_BLOCK || heap->used > heap->limit ||
        list_empty(&heap->open[size_class]))
        return resize(heap, block, old_size, size);
    return take_from(heap, (struct page *)heap->open[size_class].next, size_class);
}

void heap_init(struct heap *heap) {
    *heap = (struct heap){.limit = SIZE_MAX};
    list_init(&heap->full);
    list_init(&heap->large);
    list_init(&heap->spare);
    for (size_t i = 0; i < HEAP_CLASSES; i++)
        list_init(&heap->open[i]);
}

static void free_all(struct list *head) {
    for (struct list *link = head->next, *next; link != head; link = next) {
        next = link->next;
        free(link);
    }
}

void heap_close(struct heap *heap) {
    for (size_t i = 0; i < HEAP_CLASSES; i++)
        free_all(&heap->open[i]);
    free_all(&heap->full);
    free_all(&heap->large);
    free_all(&heap->spare);
}
