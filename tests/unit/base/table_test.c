#include "base/table.h"

#include "test.h"

TEST(table_key_finds_nothing_once_its_index_is_reused) {
    struct table table;
    table_init(&table, sizeof(int));
    struct table_key old, fresh;
    assert_null(table_find(&table, (struct table_key){0}));
    *(int *)table_add(&table, &old) = 7;
    table_remove(&table, old.index);
    assert_null(table_find(&table, old));
    assert_null(table_at(&table, old.index));

    int *object = table_add(&table, &fresh);
    assert_int_equal(*object, 0);
    assert_int_equal(fresh.index, old.index);
    assert_null(table_find(&table, old));
    assert_ptr_equal(table_find(&table, fresh), object);
    assert_ptr_equal(table_at(&table, old.index), object);
    assert_null(table_at(&table, UINT32_MAX));
    table_free(&table);
}

TEST(table_keeps_objects_in_place_and_indexes_dense) {
    struct {
        struct table_key key;
        uint64_t *object; /* NULL once removed */
    } model[4 * PAGES_ITEMS] = {0};
    struct table table;
    table_init(&table, 13);
    uint32_t count = 0, most = 0;
    for (int step = 0; step < 30000; step++) {
        size_t i = test_random_below(COUNT_OF(model));
        assert_ptr_equal(table_find(&table, model[i].key), model[i].object);
        if (model[i].object) {
            assert_int_equal(*model[i].object, i + 1);
            assert_ptr_equal(table_find(&table, table_key_of(model[i].object)), model[i].object);
            table_remove(&table, model[i].key.index);
            model[i].object = NULL;
            count--;
        } else {
            model[i].object = table_add(&table, &model[i].key);
            assert_int_equal(*model[i].object, 0);
            *model[i].object = i + 1;
            count++;
        }
        most = count > most ? count : most;
        assert_int_equal(table.count, count);
        assert_int_equal(table.end, most);
    }
    table_free(&table);
}
