/* The online table's entries: by id in a keyed hash table, and in the order of their ids in a tree.
 * No choice of ids slows either. The table grows by one bucket at a time, so no call takes long. */
#pragma once

#include <bsd/sys/tree.h>

#include "base/address.h"
#include "base/hash.h"
#include "base/pages.h"
#include "bus/handle.h"

enum { ENTRY_ID_BITS = 13 };

/* There is one for each online device, so it is packed. Fields that a lookup reads come last. */
struct entry {
    union __attribute__((packed)) {
        RB_ENTRY(entry) __attribute__((packed)) links;
        uint64_t last_heard; /* once it is ending */
    };
    uint8_t listener, tenant_size;
    uint16_t id_size : ENTRY_ID_BITS;
    bool attached : 1;
    bool superseded : 1; /* The device has logged in on another node. */
    bool ending : 1;     /* The entry is still in the table, but no longer in the tree. */
    uint64_t session;
    struct handle handle;
    struct entry *next; /* in its bucket */
    uint32_t proof;
    uint8_t script, peer_size;
    /* The id, the tenant, the peer's short form, and once it is ending the reason with its NUL. */
    uint8_t text[];
};

struct directory {
    struct hash_key key;
    struct pages buckets;
    uint32_t bucket_count, count;
    unsigned walkers; /* While there are any, no entry moves to another bucket. */
    RB_HEAD(entry_order, entry) order;
};

static inline size_t entry_size(size_t text_size) {
    size_t size = offsetof(struct entry, text) + text_size;
    return size > sizeof(struct entry) ? size : sizeof(struct entry);
}

static inline struct slice entry_id(const struct entry *entry) {
    return slice_of(entry->text, entry->id_size);
}

static inline struct slice entry_tenant(const struct entry *entry) {
    return slice_of(entry->text + entry->id_size, entry->tenant_size);
}

static inline struct address entry_peer(const struct entry *entry) {
    return address_from_short_form(
        slice_of(entry->text + entry->id_size + entry->tenant_size, entry->peer_size));
}

static inline size_t entry_reason_offset(const struct entry *entry) {
    return (size_t)entry->id_size + entry->tenant_size + entry->peer_size;
}

void directory_init(struct directory *directory);

/* Frees the entries too. */
void directory_close(struct directory *directory);

/* A place is the pointer to an entry, and lasts until the directory changes. */
static inline struct entry **directory_bucket(const struct directory *directory, uint32_t number) {
    return pages_at(&directory->buckets, number);
}

/* Where the entry with this id is, or else a place that holds NULL. */
struct entry **directory_place(const struct directory *directory, struct slice id);

/* Takes over an entry from `memory_resize`. `place` is in its id's bucket, which lacks that id. */
void directory_add(struct directory *directory, struct entry **place, struct entry *entry);

/* Frees the entry. The place stays, and holds the next of the bucket. */
void directory_remove(struct directory *directory, struct entry **place);

/* Makes the entry `ending`, with that reason. */
void directory_end(struct directory *directory, struct entry **place, const char *reason);

/* These skip entries that are ending, and return NULL if there is none. */
struct entry *directory_from(const struct directory *directory, struct slice least_id);
struct entry *directory_next(struct entry *entry);
