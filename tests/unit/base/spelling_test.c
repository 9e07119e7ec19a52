#include "base/spelling.h"

#include "test.h"

static const char *nearest(const char *typed) {
    static const char *const NAMES[] = {"listen", "idle_timeout", "all_idle_timeout", "max_frame",
                                        "POLL"};
    struct spelling spelling = {.typed = typed};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        spelling_offer(&spelling, NAMES[i]);
    return spelling.nearest ? spelling.nearest : "";
}

TEST(spelling_finds_the_closest_name) {
    assert_string_equal(nearest("idle_timout"), "idle_timeout");
    assert_string_equal(nearest("al_idle_timeout"), "all_idle_timeout");
    assert_string_equal(nearest("lsiten"), "listen");
    assert_string_equal(nearest("idle"), "idle_timeout");
}

TEST(spelling_ignores_case_on_both_sides) {
    assert_string_equal(nearest("MaxFrame"), "max_frame");
    assert_string_equal(nearest("poll"), "POLL");
    assert_string_equal(nearest("POLLL"), "POLL");
}

TEST(spelling_offers_nothing_far_fetched) {
    assert_string_equal(nearest("certificate"), "");
    assert_string_equal(nearest(""), "");
}

TEST(spelling_takes_long_names) {
    char name[200] = {0};
    memset(name, 'a', sizeof name - 1);
    assert_string_equal(nearest(name), "");
    struct spelling spelling = {.typed = "b"};
    spelling_offer(&spelling, name);
    assert_null(spelling.nearest);
}
