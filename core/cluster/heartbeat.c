#include "cluster/heartbeat.h"

#include <stdio.h>

enum { LONGEST_TIMEOUT_MS = 86400000 };

void heartbeat_write(struct cluster *cluster, const struct heartbeat *beat,
                     const uint64_t *revision) {
    char key[NODE_NAME_LIMIT + sizeof "." HEARTBEAT_KEY];
    snprintf(key, sizeof key, "%s." HEARTBEAT_KEY, beat->node.name);
    struct slice value = NODE_MESSAGE(
        cluster, "heartbeat", as_bytes(slice_text(beat->node.version)), as_number(beat->node.state),
        as_number(beat->node.devices), as_number(beat->node.last_seen), as_number(beat->run),
        as_number(beat->store), as_number(beat->count), as_number(beat->timeout),
        as_number(beat->finder), as_number(beat->joining), as_number(beat->behind),
        as_number(beat->upgrading), as_number(beat->seen));
    nats_client_put(cluster->client, key, value, revision);
}

struct heartbeat heartbeat_read(struct cluster *cluster, struct slice name, struct slice value) {
    struct heartbeat beat = {0};
    struct node_message fields = node_message_open(&cluster->tape, value);
    struct slice version = take_bytes(&fields, sizeof beat.node.version - 1);
    memcpy(beat.node.version, version.bytes, version.size);
    beat.node.state = (enum node_state)take_number(&fields, NODE_LOST);
    beat.node.devices = take_number(&fields, UINT32_MAX);
    beat.node.last_seen = take_number(&fields, TAPE_EXACT_LIMIT);
    beat.run = take_number(&fields, UINT64_MAX);
    beat.store = take_number(&fields, UINT64_MAX);
    beat.count = take_number(&fields, UINT64_MAX);
    beat.timeout = take_number(&fields, LONGEST_TIMEOUT_MS);
    beat.finder = take_number(&fields, UINT64_MAX);
    beat.joining = take_number(&fields, 1);
    beat.behind = take_number(&fields, 1);
    /* A node of the last release sends neither, and holds no requests for an upgrade. */
    beat.upgrading = fields.next != fields.end && take_number(&fields, 1);
    beat.seen = fields.next != fields.end ? take_number(&fields, UINT64_MAX) : UINT64_MAX;
    if (!node_message_is(&fields, "heartbeat"))
        beat = (struct heartbeat){.node.state = NODE_STOPPED};
    memcpy(beat.node.name, name.bytes, name.size);
    return beat;
}
