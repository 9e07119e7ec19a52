#include "base/bucket.h"

#include "test.h"

TEST(bucket_gives_a_burst_and_then_one_place_after_another) {
    struct bucket bucket = {0};
    assert_int_equal(bucket_take(&bucket, 10, 10, 5), 0);
    assert_int_equal(bucket_take(&bucket, 10, 1, 5), 105);
    assert_int_equal(bucket_take(&bucket, 10, 2, 6), 305);
    assert_int_equal(bucket_take(&bucket, 10, 1, 405), 0);
}

TEST(bucket_saves_up_no_more_than_a_second) {
    struct bucket bucket = {0};
    assert_int_equal(bucket_take(&bucket, 10, 1, 0), 0);
    assert_int_equal(bucket_take(&bucket, 10, 11, 60000), 60100);
    assert_int_equal(bucket_take(&bucket, 0, 1000, 60000), 0);
}
