/* A time is read as digits of WHEEL_BITS bits. An entry waits at the level of the highest digit in
 * which its deadline differs from now, and drops to a lower level when now reaches that digit. */
#include "base/wheel.h"

#include "base/clock.h"
#include "base/memory.h"

struct position {
    unsigned level, slot;
    uint64_t time;
};

void wheel_init(struct wheel *wheel, uint64_t now) {
    *wheel = (struct wheel){.now = now};
    list_init(&wheel->due);
    for (unsigned level = 0; level < WHEEL_LEVELS; level++)
        for (unsigned slot = 0; slot < WHEEL_SLOTS; slot++)
            list_init(&wheel->slots[level][slot]);
}

void wheel_add(struct wheel *wheel, struct wheel_entry *entry, uint64_t deadline) {
    wheel_remove(entry);
    entry->deadline = deadline;
    if (deadline <= wheel->now) {
        list_append(&wheel->due, &entry->link);
        return;
    }
    unsigned level = (63 - (unsigned)__builtin_clzll(deadline ^ wheel->now)) / WHEEL_BITS;
    unsigned slot = (deadline >> level * WHEEL_BITS) % WHEEL_SLOTS;
    wheel->occupied[level] |= 1ULL << slot;
    list_append(&wheel->slots[level][slot], &entry->link);
}

static struct position first_occupied(const struct wheel *wheel) {
    for (unsigned level = 0; level < WHEEL_LEVELS; level++) {
        if (!wheel->occupied[level])
            continue;
        unsigned slot = (unsigned)__builtin_ctzll(wheel->occupied[level]);
        unsigned shift = level * WHEEL_BITS;
        uint64_t digits = (wheel->now >> shift) / WHEEL_SLOTS * WHEEL_SLOTS + slot;
        return (struct position){level, slot, digits << shift};
    }
    return (struct position){.time = CLOCK_NEVER};
}

static struct wheel_entry *shift_entry(struct list *head) {
    struct list *link = list_shift(head);
    return link ? CONTAINER_OF(link, struct wheel_entry, link) : NULL;
}

void wheel_advance(struct wheel *wheel, uint64_t now) {
    for (struct position at; (at = first_occupied(wheel)).time <= now;) {
        wheel->now = at.time;
        wheel->occupied[at.level] &= ~(1ULL << at.slot);
        for (struct wheel_entry *entry; (entry = shift_entry(&wheel->slots[at.level][at.slot]));)
            wheel_add(wheel, entry, entry->deadline);
    }
    if (now > wheel->now)
        wheel->now = now;
}

struct wheel_entry *wheel_take(struct wheel *wheel) {
    return shift_entry(&wheel->due);
}

uint64_t wheel_next(const struct wheel *wheel) {
    return list_empty(&wheel->due) ? first_occupied(wheel).time : wheel->now;
}
