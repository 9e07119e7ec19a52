/* Usage: unit-tests [PATTERN], where the pattern picks tests by name, as in 'wheel_*'. */
#include <stdlib.h>

#include "test.h"

static struct CMUnitTest *tests;
static size_t test_count, held_before;
static unsigned short random_state[3];

static int set_up(void **state) {
    (void)state;
    const char *text = getenv("MOONGATE_SEED");
    unsigned long long seed = text ? strtoull(text, NULL, 10) : 1;
    memcpy(random_state, &seed, sizeof random_state);
    held_before = buffer_usage().held;
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    assert_int_equal(buffer_usage().held, held_before);
    return 0;
}

void test_add(const char *name, CMUnitTestFunction run) {
    tests = memory_resize(tests, (test_count + 1) * sizeof *tests);
    tests[test_count++] = (struct CMUnitTest){name, run, set_up, tear_down, NULL};
}

const char *test_text(struct buffer **buffer) {
    *buffer_reserve(buffer, 1) = '\0';
    return (const char *)buffer_slice(*buffer).bytes;
}

uint64_t test_random(void) {
    uint64_t high = (uint32_t)jrand48(random_state);
    return high << 32 | (uint32_t)jrand48(random_state);
}

void test_append_random(struct buffer **out, size_t size) {
    while (size--)
        buffer_append(out, slice_of(&(uint8_t){(uint8_t)test_random()}, 1));
}

int main(int argc, char **argv) {
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    int failures = _cmocka_run_group_tests("unit", tests, test_count, NULL, NULL);
    free(tests);
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
