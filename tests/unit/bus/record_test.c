#include "bus/record.h"

#include "test.h"

enum { EVENT_COUNT = 300 };

static struct slice random_field(void) {
    static const uint8_t LONG[20000];
    static const char *const SHORT[] = {"", "a", "b", "report"};
    if (!test_random_below(8))
        return slice_of(LONG, test_random_below(2) ? 126 + test_random_below(4) : sizeof LONG);
    return slice_text(SHORT[test_random_below(COUNT_OF(SHORT))]);
}

static void assert_same_fields(const struct event *one, const struct event *other) {
    assert_true(slice_equal(one->data, other->data));
    assert_true(slice_equal(one->device, other->device));
    assert_true(slice_equal(one->topic, other->topic));
    assert_true(slice_equal(one->listener, other->listener));
    assert_true(slice_equal(one->tenant, other->tenant));
}

TEST(record_batches_and_single_records_give_their_events_back) {
    struct event events[EVENT_COUNT], from_batch = {0};
    struct record_batch batch = {0};
    struct buffer *singles = NULL;
    for (size_t i = 0; i < EVENT_COUNT; i++) {
        events[i] = (struct event){.device = random_field(),
                                   .listener = random_field(),
                                   .tenant = random_field(),
                                   .topic = random_field(),
                                   .data = random_field()};
        record_batch_add(&batch, &events[i]);
        size_t before = buffer_size(singles);
        record_append(&singles, &events[i]);
        assert_int_equal(buffer_size(singles) - before, record_size(&events[i]));
    }
    struct slice batch_rest = buffer_slice(batch.bytes), singles_rest = buffer_slice(singles);
    for (size_t i = 0; i < EVENT_COUNT; i++) {
        struct event single = {.tenant = slice_text("stale")};
        assert_true(record_take(&batch_rest, &from_batch) && record_take(&singles_rest, &single));
        assert_same_fields(&from_batch, &events[i]);
        assert_same_fields(&single, &events[i]);
    }
    assert_int_equal(batch_rest.size + singles_rest.size, 0);
    buffer_release(&batch.bytes);
    buffer_release(&singles);
}

/* These bytes are on users' disks, so they must never change. */
TEST(record_bytes_leave_out_what_repeats) {
    struct record_batch batch = {0};
    struct event event = {.device = LITERAL("d1"),
                          .listener = LITERAL("main"),
                          .topic = LITERAL("t"),
                          .data = LITERAL("\x01")};
    record_batch_add(&batch, &event);
    event.device = LITERAL("d2");
    record_batch_add(&batch, &event);
    assert_slice_equal(buffer_slice(batch.bytes), LITERAL("\17\1\1\2d1\1t\4main\3\1\1\2d2"));
    buffer_release(&batch.bytes);
}

TEST(record_reader_passes_unknown_fields_and_refuses_a_cut_record) {
    struct slice whole = LITERAL("\203\1\1x\2id\3new"), rest = whole;
    struct event event = {0};
    assert_true(record_take(&rest, &event));
    assert_int_equal(rest.size, 0);
    assert_same_fields(&event, &(struct event){.device = LITERAL("id"), .data = LITERAL("x")});
    for (size_t size = 0; size < whole.size; size++)
        assert_false(record_take(&(struct slice){whole.bytes, size}, &event));
}
