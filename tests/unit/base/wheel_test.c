#include "base/wheel.h"

#include "base/clock.h"
#include "test.h"

enum { ENTRIES = 64 };

/* A wheel beside a plain list of the deadlines that it should hold. */
struct model {
    struct wheel wheel;
    struct wheel_entry entries[ENTRIES];
    uint64_t deadlines[ENTRIES]; /* CLOCK_NEVER for an entry that is not in the wheel */
    uint64_t now;
};

static uint64_t earliest(const struct model *model) {
    uint64_t least = CLOCK_NEVER;
    for (size_t i = 0; i < ENTRIES; i++)
        least = model->deadlines[i] < least ? model->deadlines[i] : least;
    return least;
}

static uint64_t distance(size_t most_bits) {
    return test_random_below((size_t)1 << test_random_below(most_bits + 1));
}

static void advance(struct model *model, uint64_t now) {
    model->now = now;
    wheel_advance(&model->wheel, now);
    for (struct wheel_entry *entry; (entry = wheel_take(&model->wheel));) {
        uint64_t *deadline = &model->deadlines[entry - model->entries];
        assert_true(*deadline <= now);
        assert_int_equal(*deadline, earliest(model));
        *deadline = CLOCK_NEVER;
    }
    assert_true(earliest(model) > now);
    assert_true(wheel_next(&model->wheel) > now);
}

static void step(struct model *model, size_t bits) {
    size_t i = test_random_below(ENTRIES), choice = test_random_below(8);
    assert_int_equal(wheel_holds(&model->entries[i]), model->deadlines[i] != CLOCK_NEVER);
    if (choice < 5) {
        model->deadlines[i] = model->now + distance(bits);
        wheel_add(&model->wheel, &model->entries[i], model->deadlines[i]);
    } else if (choice == 5) {
        model->deadlines[i] = CLOCK_NEVER;
        wheel_remove(&model->entries[i]);
    } else if (choice == 6 || earliest(model) == CLOCK_NEVER) {
        advance(model, model->now + distance(bits));
    } else {
        advance(model, wheel_next(&model->wheel));
    }
    assert_true(wheel_next(&model->wheel) <= earliest(model));
}

TEST(wheel_agrees_with_a_plain_list) {
    for (size_t bits = 4; bits <= 48; bits += 4) {
        /* Just short of a carry into a high digit. */
        struct model model = {.now = (UINT64_C(1) << (bits + 12)) - 3 - distance(bits)};
        wheel_init(&model.wheel, model.now);
        for (size_t i = 0; i < ENTRIES; i++)
            model.deadlines[i] = CLOCK_NEVER;
        for (int i = 0; i < 5000; i++)
            step(&model, bits);
    }
}

TEST(wheel_makes_a_past_deadline_due_at_once) {
    struct wheel wheel;
    struct wheel_entry entry = {0};
    wheel_init(&wheel, 1000);
    assert_int_equal(wheel_next(&wheel), CLOCK_NEVER);
    wheel_add(&wheel, &entry, 3);
    assert_int_equal(wheel_next(&wheel), 1000);
    assert_ptr_equal(wheel_take(&wheel), &entry);
    assert_null(wheel_take(&wheel));
}

TEST(wheel_reaches_the_farthest_deadline_in_a_wake_a_level) {
    struct wheel wheel;
    struct wheel_entry entry = {0};
    wheel_init(&wheel, 0);
    wheel_add(&wheel, &entry, CLOCK_NEVER - 1);
    for (int wakes = 0; !wheel_take(&wheel); wakes++) {
        assert_true(wakes < WHEEL_LEVELS);
        wheel_advance(&wheel, wheel_next(&wheel));
    }
    assert_int_equal(wheel.now, CLOCK_NEVER - 1);
}
