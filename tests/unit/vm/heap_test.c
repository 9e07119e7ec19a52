#include "vm/heap.h"

#include "test.h"

struct held {
    uint8_t *bytes;
    size_t size;
    uint8_t fill;
};

static size_t random_size(void) {
    static const size_t LIMITS[] = {1, 24, HEAP_LARGEST_BLOCK + 16, 4000};
    return test_random_below(LIMITS[test_random_below(COUNT_OF(LIMITS))]);
}

static void assert_filled(const struct held *held, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (held->bytes[i] != held->fill)
            fail_msg("byte %zu of %zu was overwritten", i, held->size);
}

static void resize(struct heap *heap, struct held *held, size_t size) {
    assert_filled(held, held->size);
    held->bytes = heap_allocate(heap, held->bytes, held->size, size);
    assert_int_equal(held->bytes != NULL, size > 0);
    assert_int_equal((uintptr_t)held->bytes % HEAP_GRAIN, 0);
    assert_filled(held, size < held->size ? size : held->size);
    held->size = size;
    held->fill = (uint8_t)test_random();
    if (held->bytes)
        memset(held->bytes, held->fill, size);
}

TEST(heap_keeps_blocks_apart_and_counts_their_bytes) {
    static struct held model[20000];
    struct heap heap;
    heap_init(&heap);
    size_t used = 0;
    for (int step = 0; step < 100000; step++) {
        struct held *held = &model[test_random_below(COUNT_OF(model))];
        used -= held->size;
        resize(&heap, held, random_size());
        used += held->size;
        assert_int_equal(heap.used, used);
    }
    for (size_t i = 0; i < COUNT_OF(model); i++)
        resize(&heap, &model[i], 0);
    for (size_t i = 0; i < HEAP_CLASSES; i++)
        assert_true(list_empty(&heap.open[i]));
    heap_close(&heap);
}

TEST(heap_keeps_few_empty_pages_and_gives_them_to_any_size) {
    static void *blocks[40000];
    struct heap heap;
    heap_init(&heap);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = heap_allocate(&heap, NULL, 0, HEAP_LARGEST_BLOCK);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        heap_allocate(&heap, blocks[i], HEAP_LARGEST_BLOCK, 0);
    size_t spare = heap.spare_count;
    assert_in_range(spare, 1, HEAP_SPARE_PAGES);

    void *small = heap_allocate(&heap, NULL, 0, 1);
    assert_int_equal(heap.spare_count, spare - 1);
    heap_allocate(&heap, small, 1, 0);
    heap_close(&heap);
}

static void raise_limit(struct heap *heap) {
    heap->limit += 1000;
}

TEST(heap_reports_growth_past_the_limit_and_grants_it) {
    struct heap heap;
    heap_init(&heap);
    heap.limit = 100;
    heap.on_excess = raise_limit;
    struct held held = {0};
    resize(&heap, &held, 100);
    assert_int_equal(heap.limit, 100);
    resize(&heap, &held, 101);
    assert_int_equal(heap.limit, 1100);
    resize(&heap, &held, 0);
    heap_close(&heap);
}
