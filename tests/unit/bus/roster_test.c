#include "bus/roster.h"

#include <stdlib.h>

#include "test.h"

enum { SLOTS = 60, ID_LIMIT = 3 };

struct walk {
    struct roster_entry **entries;
    struct slice after; /* the last id that was visited, or the first that may be */
    bool started;
};

/* Of the least id that comes next, the newest session; of equal ones, the first node's. */
static const struct roster_entry *expected(const struct walk *walk) {
    const struct roster_entry *best = NULL;
    for (size_t i = 0; i < SLOTS; i++) {
        const struct roster_entry *entry = walk->entries[i];
        if (!entry || slice_compare(entry->sighting.id, walk->after) < walk->started)
            continue;
        int order = best ? slice_compare(entry->sighting.id, best->sighting.id) : -1;
        if (!order)
            order = (int)best->sighting.session - (int)entry->sighting.session;
        if (order < 0 || (!order && slice_compare(entry->sighting.node, best->sighting.node) < 0))
            best = entry;
    }
    return best;
}

static bool compare(void *context, const struct sighting *sighting) {
    struct walk *walk = context;
    const struct sighting *right = &expected(walk)->sighting;
    assert_slice_equal(sighting->id, right->id);
    assert_slice_equal(sighting->node, right->node);
    assert_int_equal(sighting->session, right->session);
    *walk = (struct walk){walk->entries, sighting->id, true};
    return true;
}

static struct slice random_id(uint8_t *bytes) {
    size_t size = 1 + test_random_below(ID_LIMIT);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (const uint8_t[]){' ', 'a', 0xff}[test_random_below(3)];
    return slice_of(bytes, size);
}

static struct roster_entry *random_entry(void) {
    uint8_t id[ID_LIMIT];
    struct slice node = slice_of("ab", 1 + test_random_below(2));
    struct sighting sighting = {random_id(id), .node = node, .session = 254 + test_random_below(4)};
    return roster_entry_new(&sighting, node.size);
}

TEST(roster_shows_each_devices_newest_session_in_the_order_of_the_ids) {
    struct roster *roster = roster_new();
    struct roster_entry *entries[SLOTS] = {0};
    for (int round = 0; round < 1000; round++) {
        struct roster_entry **slot = &entries[test_random_below(SLOTS)];
        if (*slot)
            roster_remove(roster, *slot);
        free(*slot);
        if ((*slot = test_random_below(3) ? random_entry() : NULL))
            roster_add(roster, *slot);

        uint8_t bytes[ID_LIMIT + 1] = {0};
        struct slice id = random_id(bytes);
        struct walk walk = {entries, id};
        const struct roster_entry *next = expected(&walk);
        assert_int_equal(roster_find(roster, id),
                         next && slice_equal(next->sighting.id, id) ? next->run : 0);
        walk.after.size += test_random_below(2); /* with its NUL, as a next page starts */
        roster_visit(roster, walk.after, compare, &walk);
        assert_null(expected(&walk));
    }
    roster_free(roster);
    for (size_t i = 0; i < SLOTS; i++)
        free(entries[i]);
}
