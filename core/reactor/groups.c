#include "reactor/groups.h"

#include <stdlib.h>

#include "reactor/device_log.h"

enum { GROUPS_PER_CONNECTION = 256 };

struct group {
    struct index_node node;
    struct list members;
    uint8_t name[];
};

struct membership {
    struct list link;
    struct connection *conn;
    struct group *group;
    struct membership *next; /* The same connection's next membership. */
};

static struct group *find_group(struct reactor *reactor, struct slice name) {
    struct index_node *node = index_find(&reactor->groups, name);
    return node ? CONTAINER_OF(node, struct group, node) : NULL;
}

static struct membership *member_after(const struct group *group, const struct list *link) {
    return link->next == &group->members ? NULL : CONTAINER_OF(link->next, struct membership, link);
}

void groups_join(struct connection *conn, struct slice name) {
    struct group *group = find_group(reactor_of(conn), name);
    size_t count = 0;
    for (const struct membership *member = conn->groups; member; member = member->next) {
        if (member->group == group)
            return;
        count += member->group->name[0] != 0;
    }
    /* A name that starts with 0 is a subscription, and those have a limit of their own. */
    if (count == GROUPS_PER_CONNECTION && name.bytes[0]) {
        struct log_draft line = {LOG_ERROR, "conn:join ignored: the connection is in 256 groups"};
        if (log_sample_draft(&line, "groups"))
            device_log(conn, &line);
        return;
    }
    if (!group) {
        group = memory_new(1, sizeof *group + name.size);
        list_init(&group->members);
        memcpy(group->name, name.bytes, name.size);
        index_add(&reactor_of(conn)->groups, &group->node, slice_of(group->name, name.size));
    }
    struct membership *member = memory_new(1, sizeof *member);
    *member = (struct membership){.conn = conn, .group = group, .next = conn->groups};
    list_append(&group->members, &member->link);
    conn->groups = member;
}

static void remove_membership(struct membership **place) {
    struct membership *member = *place;
    struct group *group = member->group;
    struct reactor *reactor = reactor_of(member->conn);
    if (reactor->broadcast_next == member)
        reactor->broadcast_next = member_after(group, &member->link);
    *place = member->next;
    list_remove(&member->link);
    free(member);
    if (list_empty(&group->members)) {
        index_remove(&reactor->groups, &group->node);
        free(group);
    }
}

void groups_leave(struct connection *conn, struct slice name) {
    const struct group *group = find_group(reactor_of(conn), name);
    struct membership **place = &conn->groups;
    while (*place && (*place)->group != group)
        place = &(*place)->next;
    if (group && *place)
        remove_membership(place);
}

void groups_leave_all(struct connection *conn) {
    while (conn->groups)
        remove_membership(&conn->groups);
}

void groups_broadcast(struct reactor *reactor, const struct message *message) {
    struct slice bytes = BYTES(message, REACTOR_BROADCAST);
    const struct group *group =
        find_group(reactor, slice_take(&bytes, FIELDS(message, REACTOR_BROADCAST)->group_size));
    reactor->broadcast = message;
    reactor->broadcast_next = group ? member_after(group, &group->members) : NULL;
}

bool groups_subscribe_to(const struct connection *conn, struct broadcast *broadcast) {
    const struct protocol *protocol = listener_of(conn)->protocol;
    broadcast->subscription = NO_BYTES;
    for (const struct membership *it = conn->groups; protocol->subscribes && it; it = it->next)
        if (protocol->subscribes(it->group->node.key, broadcast))
            broadcast->subscription = it->group->node.key;
    return !protocol->subscribes || broadcast->subscription.size;
}

struct connection *groups_next_member(struct reactor *reactor) {
    const struct membership *member = reactor->broadcast_next;
    reactor->broadcast_next = member_after(member->group, &member->link);
    return member->conn;
}

void groups_save(const struct connection *conn, struct saved map) {
    size_t count = 0;
    for (const struct membership *it = conn->groups; it; it = it->next)
        count++;
    if (count)
        pack_array(save_field(map, "groups"), count);
    for (const struct membership *it = conn->groups; it; it = it->next)
        pack_binary(map.out, it->group->node.key);
}

/* Each join goes to the front. The order decides which subscription a broadcast matches first. */
void groups_restore(struct connection *conn, const struct tape_item *saved) {
    const struct tape_item *list = tape_member(saved, "groups");
    if (!tape_is(list, TAPE_ARRAY) || !list->size)
        return;
    struct slice *names = memory_new(list->size, sizeof *names);
    size_t count = 0;
    EACH_SAVED (saved, "groups", name)
        names[count++] = saved_item_bytes(name);
    while (count--)
        groups_join(conn, names[count]);
    free(names);
}
