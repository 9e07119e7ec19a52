#include "bus/registry.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/index.h"
#include "base/memory.h"
#include "bus/mailbox.h"

struct entry {
    struct index_node node;
    struct presence presence;
    bool ending;
    uint8_t tenant_size;
    uint8_t text[]; /* the id, the tenant, and once it is ending the reason with its NUL */
};

struct registry {
    pthread_mutex_t lock;
    struct index entries;
    size_t online;
    uint64_t last_session;
    uint64_t lead; /* of the sessions' clock over `clock_us`, or 0 */
    struct channel *listener, *copies;
    struct gate *gate;
};

struct registry *registry_new(void) {
    struct registry *registry = memory_new(1, sizeof *registry);
    pthread_mutex_init(&registry->lock, NULL);
    return registry;
}

/* A fleet has many, so the struct's padding is used for the text. */
static size_t entry_size(size_t text_size) {
    size_t size = offsetof(struct entry, text) + text_size;
    return size > sizeof(struct entry) ? size : sizeof(struct entry);
}

static struct entry *entry_of(struct index_node *node) {
    return node ? CONTAINER_OF(node, struct entry, node) : NULL;
}

static size_t change_size(const struct entry *entry) {
    return sizeof(struct presence_change) + entry->node.key.size;
}

static void send_change(struct channel *channel, struct message head, const struct entry *entry,
                        const char *reason) {
    struct slice id = entry->node.key;
    struct chain batch = {0};
    struct message *message = message_add(&batch, &head, change_size(entry));
    struct presence_change *change = (struct presence_change *)message->payload;
    *change = (struct presence_change){entry->presence};
    snprintf(change->reason, sizeof change->reason, "%s", reason);
    memcpy(change->id, id.bytes, id.size);
    channel_send(channel, &batch);
}

static void announce(const struct registry *registry, struct message head,
                     const struct entry *entry, const char *reason) {
    if (!registry->listener)
        return;
    gate_charge(registry->gate, change_size(entry));
    send_change(registry->listener, head, entry, reason);
    if (registry->copies && !head.flags)
        send_change(registry->copies, head, entry, reason);
}

static void remove_entry(struct registry *registry, struct entry *entry, const char *reason) {
    if (entry->ending)
        reason = (const char *)entry->text + entry->node.key.size + entry->tenant_size;
    announce(registry, (struct message){.kind = MESSAGE_OFFLINE}, entry, reason);
    registry->online -= !entry->ending;
    index_remove(&registry->entries, &entry->node);
    free(entry);
}

void registry_free(struct registry *registry) {
    registry->listener = NULL;
    for (struct index_node *node; (node = index_from(&registry->entries, slice_text("")));)
        remove_entry(registry, entry_of(node), "");
    pthread_mutex_destroy(&registry->lock);
    free(registry);
}

void registry_announce_to(struct registry *registry, struct channel *channel, struct gate *gate,
                          uint64_t last_session) {
    pthread_mutex_lock(&registry->lock);
    registry->listener = channel;
    registry->gate = gate;
    registry->last_session = last_session;
    pthread_mutex_unlock(&registry->lock);
}

void registry_copy_to(struct registry *registry, struct channel *channel) {
    pthread_mutex_lock(&registry->lock);
    registry->copies = channel;
    pthread_mutex_unlock(&registry->lock);
}

void registry_announce_again(struct registry *registry) {
    pthread_mutex_lock(&registry->lock);
    struct index_node *node = index_from(&registry->entries, slice_text(""));
    for (; node; node = index_next(node))
        if (!entry_of(node)->ending)
            announce(registry, (struct message){.kind = MESSAGE_ONLINE, .flags = 1}, entry_of(node),
                     "");
    pthread_mutex_unlock(&registry->lock);
}

/* The lead is over the monotonic clock, so that it does not add to a wall clock that is put right.
 */
static uint64_t read_clock(const struct registry *registry) {
    uint64_t own = clock_unix_us(), kept_up = registry->lead ? clock_us() + registry->lead : 0;
    return own > kept_up ? own : kept_up;
}

uint64_t registry_clock(struct registry *registry) {
    pthread_mutex_lock(&registry->lock);
    uint64_t time = read_clock(registry);
    time = time > registry->last_session ? time : registry->last_session;
    pthread_mutex_unlock(&registry->lock);
    return time;
}

void registry_keep_up(struct registry *registry, uint64_t time) {
    pthread_mutex_lock(&registry->lock);
    if (time >= read_clock(registry))
        registry->lead = time - clock_us();
    if (time > registry->last_session)
        registry->last_session = time;
    pthread_mutex_unlock(&registry->lock);
}

static uint64_t next_session(struct registry *registry) {
    uint64_t micros = read_clock(registry);
    registry->last_session = micros > registry->last_session ? micros : registry->last_session + 1;
    return registry->last_session;
}

static void add_entry(struct registry *registry, struct slice id, struct slice tenant,
                      struct presence *presence) {
    presence->session = next_session(registry);
    struct entry *entry = memory_resize(NULL, entry_size(id.size + tenant.size));
    entry->presence = *presence;
    entry->ending = false;
    entry->tenant_size = (uint8_t)tenant.size;
    memcpy(mempcpy(entry->text, id.bytes, id.size), tenant.bytes, tenant.size);
    index_add(&registry->entries, &entry->node, slice_of(entry->text, id.size));
    registry->online++;
    announce(registry, (struct message){.kind = MESSAGE_ONLINE}, entry, "");
}

enum registry_login registry_login(struct registry *registry, struct slice id, struct slice tenant,
                                   struct presence *presence, bool late, struct handle *replaced) {
    enum registry_login result = REGISTRY_JOINED;
    pthread_mutex_lock(&registry->lock);
    struct entry *older = entry_of(index_find(&registry->entries, id));
    if (older && !older->ending && late) {
        result = REGISTRY_TOO_LATE;
    } else {
        if (older && !older->presence.attached) {
            result = REGISTRY_REPLACED;
            *replaced = older->presence.handle;
        }
        if (older)
            remove_entry(registry, older, REASON_NAMES[REASON_REPLACED]);
        add_entry(registry, id, tenant, presence);
    }
    pthread_mutex_unlock(&registry->lock);
    return result;
}

static struct entry *find_session(struct registry *registry, struct slice id, uint64_t session) {
    struct entry *entry = entry_of(index_find(&registry->entries, id));
    return entry && entry->presence.session == session ? entry : NULL;
}

void registry_ending(struct registry *registry, struct slice id, uint64_t session,
                     const char *reason) {
    pthread_mutex_lock(&registry->lock);
    struct entry *entry = find_session(registry, id, session);
    if (entry && !entry->ending) {
        size_t used = id.size + entry->tenant_size, size = strlen(reason) + 1;
        index_remove(&registry->entries, &entry->node);
        entry = memory_resize(entry, entry_size(used + size));
        memcpy(entry->text + used, reason, size);
        entry->ending = true;
        index_add(&registry->entries, &entry->node, slice_of(entry->text, id.size));
        registry->online--;
    }
    pthread_mutex_unlock(&registry->lock);
}

void registry_logout(struct registry *registry, struct slice id, uint64_t session,
                     const char *reason) {
    pthread_mutex_lock(&registry->lock);
    struct entry *entry = find_session(registry, id, session);
    if (entry)
        remove_entry(registry, entry, reason);
    pthread_mutex_unlock(&registry->lock);
}

void registry_logout_worker(struct registry *registry, unsigned worker, const char *reason) {
    pthread_mutex_lock(&registry->lock);
    struct index_node *node = index_from(&registry->entries, slice_text(""));
    for (struct index_node *next; node; node = next) {
        next = index_next(node);
        if (entry_of(node)->presence.handle.worker == worker)
            remove_entry(registry, entry_of(node), reason);
    }
    pthread_mutex_unlock(&registry->lock);
}

bool registry_find(struct registry *registry, struct slice id, struct presence *found) {
    pthread_mutex_lock(&registry->lock);
    const struct entry *entry = entry_of(index_find(&registry->entries, id));
    bool online = entry && !entry->ending;
    if (online)
        *found = entry->presence;
    pthread_mutex_unlock(&registry->lock);
    return online;
}

void registry_visit(struct registry *registry, struct slice first, registry_visitor *visit,
                    void *context) {
    pthread_mutex_lock(&registry->lock);
    struct index_node *node = index_from(&registry->entries, first);
    for (; node; node = index_next(node)) {
        const struct entry *entry = entry_of(node);
        struct slice tenant = slice_of(entry->text + node->key.size, entry->tenant_size);
        if (!entry->ending && !visit(context, node->key, tenant, &entry->presence))
            break;
    }
    pthread_mutex_unlock(&registry->lock);
}

size_t registry_count(struct registry *registry) {
    pthread_mutex_lock(&registry->lock);
    size_t count = registry->online;
    pthread_mutex_unlock(&registry->lock);
    return count;
}
