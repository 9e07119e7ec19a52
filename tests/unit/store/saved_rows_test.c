#include "test.h"

#include <stdio.h>

#include "presence/online_table.h"
#include "presence/remote_devices.h"
#include "store/saved_rows.h"
#include "store/schema.h"

#define DAY_MS (86400 * UINT64_C(1000))

/* Two nodes of a cluster. The second misses all that is not merged into it. */
struct pair {
    struct bus bus;
    struct db dbs[2];
    struct saved_rows here, away;
    struct tape tape;
};

static void open_pair(struct pair *pair) {
    *pair = (struct pair){.here = {&pair->bus, &pair->dbs[0], 1},
                          .away = {&pair->bus, &pair->dbs[1], 1}};
    pair->bus.online_table = online_table_new(NULL);
    pair->bus.remote_devices = remote_devices_new();
    for (size_t i = 0; i < COUNT_OF(pair->dbs); i++) {
        db_open(&pair->dbs[i], ":memory:");
        schema_migrate(&pair->dbs[i], 0);
    }
}

static void close_pair(struct pair *pair) {
    for (size_t i = 0; i < COUNT_OF(pair->dbs); i++) {
        assert_true(db_end(&pair->dbs[i]));
        db_close(&pair->dbs[i]);
    }
    online_table_free(pair->bus.online_table);
    remote_devices_free(pair->bus.remote_devices);
    tape_release(&pair->tape);
}

static void merge(struct pair *pair, const struct saved_rows *into, struct buffer **bytes) {
    struct saved_change change;
    assert_true(saved_change_read(&pair->tape, buffer_slice(*bytes), &change));
    saved_rows_merge(into, &change);
    buffer_release(bytes);
}

static void save(struct pair *pair, const char *key, const char *value, bool is_copied) {
    struct buffer *row = NULL, *bytes = NULL, *copy = NULL;
    struct saved_change change;
    saved_row_append(&row, &(struct saved_row){slice_text(key), slice_text(value)});
    saved_change_append(&bytes, LITERAL("d"), 1, buffer_slice(row));
    assert_true(saved_change_read(&pair->tape, buffer_slice(bytes), &change));
    saved_rows_write(&pair->here, &change, is_copied ? &copy : NULL);
    if (is_copied)
        merge(pair, &pair->away, &copy);
    buffer_release(&row);
    buffer_release(&bytes);
}

static void pass_days(struct pair *pair, uint64_t days) {
    pair->here.now += days * DAY_MS;
    for (struct buffer *copy = NULL; saved_rows_expire_one(&pair->here, NULL, &copy);)
        if (copy)
            merge(pair, &pair->away, &copy);
}

/* The device loads its values on `node`, which first merges the rows of `other`. */
static uint64_t count_loaded(struct pair *pair, const struct saved_rows *node,
                             const struct saved_rows *other) {
    struct chain call = {0};
    struct buffer *answer = NULL;
    saved_rows_load(
        other,
        message_append(&call, NO_HANDLE,
                       MESSAGE(STORE_LOAD_VALUES, .device_size = 1, .is_for_node = true),
                       LITERAL("d0")),
        &answer);
    chain_clear(&call);
    merge(pair, node, &answer);
    return db_number_at(db_run(node->db, "SELECT count(*) FROM saved_values WHERE size"), 0);
}

TEST(saved_rows_stay_deleted_however_long_a_node_was_away) {
    struct pair pair;
    open_pair(&pair);
    save(&pair, "0kept", "1", true);
    save(&pair, "0gone", "1", true);
    save(&pair, "0gone", "", false);
    for (int i = 0; i < 3; i++)
        pass_days(&pair, 400);
    assert_int_equal(count_loaded(&pair, &pair.here, &pair.away), 1);
    assert_int_equal(count_loaded(&pair, &pair.away, &pair.here), 1);
    close_pair(&pair);
}

TEST(saved_rows_keep_a_bounded_number_of_tombstones) {
    struct pair pair;
    open_pair(&pair);
    save(&pair, "0gone", "1", true);
    save(&pair, "0gone", "", false);
    for (int i = 0; i < 1100; i++) {
        char key[16];
        snprintf(key, sizeof key, "0%d", i);
        save(&pair, key, "", false);
    }
    pass_days(&pair, 8);
    static const char COUNT[] = "SELECT count(*) FROM saved_values";
    assert_int_equal(db_number_at(db_run(pair.here.db, COUNT), 0), 1024);
    assert_int_equal(db_number_at(db_run(pair.away.db, COUNT), 0), 0);
    close_pair(&pair);
}
