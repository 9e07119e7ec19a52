#include "limits/login_failures.h"

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/memory.h"
#include "config/device_cell.h"
#include "wire/sha256.h"

enum { SETS = 8192, WAYS = 8 };

struct record {
    uint64_t name;
    uint64_t clear_at; /* Its last failure is forgotten then, in microseconds. */
};

struct failures {
    pthread_mutex_t lock;
    uint8_t key[16]; /* The key keeps anyone from picking ids that collide. */
    struct record records[SETS][WAYS];
};

struct failures *failures_new(void) {
    struct failures *failures = memory_new(1, sizeof *failures);
    pthread_mutex_init(&failures->lock, NULL);
    arc4random_buf(failures->key, sizeof failures->key);
    return failures;
}

void failures_free(struct failures *failures) {
    pthread_mutex_destroy(&failures->lock);
    free(failures);
}

static uint64_t name_of(const struct failures *failures, const struct address *peer,
                        struct slice id) {
    assert(id.size <= DEVICE_ID_LIMIT);
    struct address from = address_subscriber(peer);
    uint8_t text[sizeof failures->key + sizeof from + DEVICE_ID_LIMIT], digest[SHA256_SIZE];
    uint8_t *end = mempcpy(text, failures->key, sizeof failures->key);
    end = mempcpy(mempcpy(end, &from, sizeof from), id.bytes, id.size);
    sha256_of(slice_of(text, (size_t)(end - text)), digest);
    uint64_t name;
    memcpy(&name, digest, sizeof name);
    return name;
}

/* Returns the record of that name, or else the one that it would replace. */
static struct record *find(struct failures *failures, uint64_t name) {
    struct record *set = failures->records[name % SETS], *least = set;
    for (struct record *record = set; record < set + WAYS; record++) {
        if (record->name == name)
            return record;
        if (record->clear_at < least->clear_at)
            least = record;
    }
    return least;
}

static uint64_t cost_of(struct failure_limit limit) {
    return (uint64_t)limit.window * 1000 / limit.most;
}

static uint64_t debt_of(const struct record *record, uint64_t name, uint64_t now) {
    return record->name == name && record->clear_at > now * 1000 ? record->clear_at - now * 1000
                                                                 : 0;
}

void failures_add(struct failures *failures, const struct address *peer, struct slice id,
                  struct failure_limit limit, uint64_t now) {
    if (!limit.most)
        return;
    uint64_t name = name_of(failures, peer, id);
    pthread_mutex_lock(&failures->lock);
    struct record *record = find(failures, name);
    *record = (struct record){name, now * 1000 + debt_of(record, name, now) + cost_of(limit)};
    pthread_mutex_unlock(&failures->lock);
}

bool failures_exhausted(struct failures *failures, const struct address *peer, struct slice id,
                        struct failure_limit limit, uint64_t now) {
    if (!limit.most)
        return false;
    uint64_t name = name_of(failures, peer, id);
    pthread_mutex_lock(&failures->lock);
    uint64_t debt = debt_of(find(failures, name), name, now);
    pthread_mutex_unlock(&failures->lock);
    return debt > (limit.most - 1) * cost_of(limit);
}
