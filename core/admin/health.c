/* The routes and metrics that show what overview.h has gathered. */
#include <stdlib.h>

#include "admin/handlers.h"
#include "admin/overview.h"
#include "admin/query.h"
#include "presence/remote_devices.h"

/* A node whose newest point is further behind than this holds no answer up. */
enum { AWAITED_POINTS = 2 };

static int compare_oldest_first(const void *one, const void *other) {
    const struct shown_cause *a = *(const void *const *)one;
    const struct shown_cause *b = *(const void *const *)other;
    return a->since != b->since ? (a->since < b->since ? -1 : 1) : strcmp(a->message, b->message);
}

/* Fills `into`, unless it is NULL, and returns the count. Without `name` it takes all nodes. */
static size_t list_causes(const struct admin *admin, const char *name, const void **into) {
    const struct node_view *self = &admin->overview->self;
    size_t count = 0;
    for (const struct node_view *node = self; node; node = node->next) {
        if (node != self && !node_view_is_current(node, admin->loop.now))
            continue;
        for (size_t i = 0; i < node->cause_count; i++) {
            const struct shown_cause *cause = &node->causes[i];
            if (name && strcmp(cause->node[0] ? cause->node : self->name, name) != 0)
                continue;
            if (into)
                into[count] = cause;
            count++;
        }
    }
    return count;
}

static void pack_cause(struct buffer **out, const struct shown_cause *cause) {
    pack_map(out, 3U + (cause->node[0] != 0) + (cause->subject[0] != 0));
    pack_text(pack_key(out, "code"), cause->code);
    pack_text(pack_key(out, "message"), cause->message);
    pack_number(pack_key(out, "since"), (double)cause->since / 1000);
    if (cause->node[0])
        pack_text(pack_key(out, "node"), cause->node);
    if (cause->subject[0])
        pack_text(pack_key(out, cause->subject_key), cause->subject);
}

void health_pack(struct buffer **out, const struct request *request, const char *node) {
    size_t count = list_causes(request->admin, node, NULL);
    const void **causes = (const void **)memory_new(count + 1, sizeof *causes);
    list_causes(request->admin, node, causes);
    qsort((void *)causes, count, sizeof *causes, compare_oldest_first);
    /* A cause names the operator's servers, and counts the devices of all tenants. */
    struct shown_cause general = {
        .code = "gateway_trouble",
        .message =
            "The gateway has trouble, which may affect your devices. Its operator sees why."};
    if (count && request_tenant(request).size) {
        general.since = ((const struct shown_cause *)causes[0])->since;
        causes[0] = &general;
        count = 1;
    }
    pack_bool(pack_key(out, "healthy"), !count);
    pack_array(pack_key(out, "causes"), count);
    for (size_t i = 0; i < count; i++)
        pack_cause(out, causes[i]);
    free((void *)causes);
}

void health_put_metrics(struct buffer **out, const struct admin *admin) {
    buffer_printf(out,
                  "# HELP moongate_healthy 1 while the health check finds no fault on any node\n"
                  "# TYPE moongate_healthy gauge\nmoongate_healthy %d\n"
                  "# HELP moongate_health_causes Faults that the health check finds on this node\n"
                  "# TYPE moongate_health_causes gauge\n",
                  !list_causes(admin, NULL, NULL));
    unsigned counts[CAUSE_COUNT] = {0};
    EACH_CAUSE(health_policy_verdict(admin->overview->policy), cause) {
        counts[cause->code]++;
    }
    for (size_t code = 0; code < CAUSE_COUNT; code++)
        buffer_printf(out, "moongate_health_causes{code=\"%s\"} %u\n", CAUSE_NAMES[code],
                      counts[code]);
}

static bool is_listed(struct remote_devices *table, struct slice name) {
    size_t count = 0;
    struct node *nodes = table ? remote_devices_nodes(table, &count) : NULL;
    while (count && !slice_is(name, nodes[count - 1].name))
        count--;
    free(nodes);
    return count;
}

/* Sets `*name` to NULL if the request is about all nodes. */
static bool read_node(struct request *request, const char **name) {
    struct slice text = query_text(request, "node");
    *name = (const char *)text.bytes;
    if (*name && request_tenant(request).size)
        return request_forbidden(request, "a token with a tenant sees no nodes");
    return !*name || overview_find(request->admin->overview, text) ||
           is_listed(request->admin->bus->remote_devices, text) ||
           request_fail(request, MHD_HTTP_NOT_FOUND, "unknown_node",
                        "the cluster has no node of this name");
}

void get_health(struct request *request) {
    const char *name;
    if (!read_node(request, &name))
        return;
    const struct admin *admin = request->admin;
    const struct node_view *node = name ? overview_find(admin->overview, slice_text(name)) : NULL;
    if (name && node != &admin->overview->self && !list_causes(admin, name, NULL) &&
        !(node && node_view_is_current(node, admin->loop.now))) {
        request_unavailable(request, "unreachable",
                            "that node has stopped, cannot be reached, or has no admin block");
        return;
    }
    struct buffer **out = request_pack(request);
    pack_map(out, 2);
    health_pack(out, request, name);
    request_answer(request, MHD_HTTP_OK, buffer_slice(*out));
}

void get_history(struct request *request) {
    static const double LATEST_TIME = 1e11;
    const struct admin *admin = request->admin;
    const char *name;
    uint64_t after = 0, newest = admin->overview->last_point, last = newest;
    if (!read_node(request, &name) || !query_duration(request, "after", 0, LATEST_TIME, &after))
        return;
    const struct plots *nodes[OVERVIEW_NODE_LIMIT];
    size_t count = 0;
    for (const struct node_view *node = &admin->overview->self; node; node = node->next) {
        if (name && strcmp(node->name, name) != 0)
            continue;
        nodes[count++] = &node->plots;
        /* A sum that lacks a node's newest point would look like a loss. */
        if (node_view_is_current(node, admin->loop.now) &&
            node->plots.newest + AWAITED_POINTS >= newest)
            last = MIN(last, node->plots.newest);
    }
    after /= PLOT_STEP_MS;
    struct buffer **json = &request->admin->json;
    buffer_clear(*json);
    buffer_append(json, slice_text("{"));
    plots_to_json(json, nodes, count, after > newest + AWAITED_POINTS ? 0 : after, last);
    buffer_append(json, slice_text("}"));
    request_answer_json(request, MHD_HTTP_OK, buffer_slice(*json));
}
