#include "presence/directory.h"

#include <stdlib.h>

#include "base/memory.h"

static int compare(const struct entry *a, const struct entry *b) {
    return slice_compare(entry_id(a), entry_id(b));
}

// NOLINTNEXTLINE: the library's code
RB_GENERATE_INTERNAL(entry_order, entry, links, compare, __attribute__((unused)) static)

void directory_init(struct directory *directory) {
    *directory = (struct directory){.buckets = {sizeof(struct entry *)}, .bucket_count = 1};
    arc4random_buf(&directory->key, sizeof directory->key);
    pages_reach(&directory->buckets, 0);
}

void directory_close(struct directory *directory) {
    for (uint32_t i = 0; i < directory->bucket_count; i++)
        for (struct entry **place = directory_bucket(directory, i); *place;)
            directory_remove(directory, place);
    pages_free(&directory->buckets);
}

static uint32_t highest_bit(uint32_t number) {
    return 0x80000000U >> __builtin_clz(number);
}

/* This is linear hashing. Until an id's bucket has been split off, the id is in its parent. */
static struct entry **bucket_of(const struct directory *directory, struct slice id) {
    uint32_t half = highest_bit(directory->bucket_count);
    uint32_t number = (uint32_t)hash_bytes(&directory->key, id) & (2 * half - 1);
    return directory_bucket(directory, number < directory->bucket_count ? number : number - half);
}

static void put(struct entry **place, struct entry *entry) {
    entry->next = *place;
    *place = entry;
}

static void split_bucket(struct directory *directory) {
    uint32_t fresh = directory->bucket_count++;
    pages_reach(&directory->buckets, fresh);
    struct entry **old = directory_bucket(directory, fresh - highest_bit(fresh)), *entry = *old;
    *old = NULL;
    for (struct entry *next; entry; entry = next) {
        next = entry->next;
        put(bucket_of(directory, entry_id(entry)), entry);
    }
}

struct entry **directory_place(const struct directory *directory, struct slice id) {
    struct entry **place = bucket_of(directory, id);
    while (*place && !slice_equal(entry_id(*place), id))
        place = &(*place)->next;
    return place;
}

void directory_add(struct directory *directory, struct entry **place, struct entry *entry) {
    put(place, entry);
    RB_INSERT(entry_order, &directory->order, entry);
    directory->count++;
    /* A second split makes up for one that a walk held back. */
    for (int i = 0; i < 2 && directory->count > directory->bucket_count && !directory->walkers; i++)
        split_bucket(directory);
}

void directory_remove(struct directory *directory, struct entry **place) {
    struct entry *entry = *place;
    *place = entry->next;
    if (!entry->ending)
        RB_REMOVE(entry_order, &directory->order, entry);
    directory->count--;
    free(entry);
}

void directory_end(struct directory *directory, struct entry **place, const char *reason) {
    size_t used = entry_reason_offset(*place), size = strlen(reason) + 1;
    RB_REMOVE(entry_order, &directory->order, *place);
    *place = memory_resize(*place, entry_size(used + size));
    memcpy((*place)->text + used, reason, size);
    (*place)->ending = true;
}

/* RB_NFIND would need an entry for the id, which here may have any length. */
struct entry *directory_from(const struct directory *directory, struct slice least_id) {
    struct entry *found = NULL;
    for (struct entry *entry = RB_ROOT(&directory->order); entry;) {
        bool is_less = slice_compare(entry_id(entry), least_id) < 0;
        found = is_less ? found : entry;
        entry = is_less ? RB_RIGHT(entry, links) : RB_LEFT(entry, links);
    }
    return found;
}

struct entry *directory_next(struct entry *entry) {
    return RB_NEXT(entry_order, NULL, entry);
}
