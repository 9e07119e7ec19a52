/* The connection to NATS. A thread of its own dials, opens the buckets and watches presence, since
 * nats.c blocks for those. It reports to the cluster's inbox, with the messages of to_cluster.h.
 *
 * A process is addressed by its run, a random number, so that nothing meant for one run of a node
 * reaches the next, or another process with the same name. */
#pragma once

#include "bus/to_cluster.h"
#include "config/config.h"

struct nats_client;

/* The settings must outlast the client. */
struct nats_client *nats_client_open(struct channel *inbox, const struct cluster_config *settings,
                                     uint64_t run);

/* Gives what was sent a moment to leave. The inbox's messages move to `unread`. */
void nats_client_close(struct nats_client *client, struct chain *unread);

/* Ends the watch, so that a CLUSTER_WATCH_BEGUN follows when JetStream answers again. */
void nats_client_rewatch(struct nats_client *client);

/* Ends a handshake that hangs, so it must be called now and then. */
void nats_client_tick(struct nats_client *client);

/* These send once and never again, and return false if nothing can have left. If the ticket is not
 * 0, that failure also arrives as a CLUSTER_REPLY. They wait only for a full socket, and then for
 * at most a fifth of `node_timeout`. */

bool nats_client_send(struct nats_client *client, uint64_t run, struct slice fields,
                      uint64_t ticket);
bool nats_client_reply(struct nats_client *client, const char *subject, struct slice fields);

/* Sends this run a CLUSTER_REPLY, which arrives after the requests that our server has for it. */
bool nats_client_echo(struct nats_client *client, uint64_t ticket);

/* Writes to the presence bucket. If `revision` is given, the key must have it; 0 means absent. */
bool nats_client_put(struct nats_client *client, const char *key, struct slice value,
                     const uint64_t *revision);

/* These create and read a key in the bucket of claims. The answers are JetStream's own JSON. */
bool nats_client_claim(struct nats_client *client, const char *key, struct slice value,
                       uint64_t ticket);
bool nats_client_read_claim(struct nats_client *client, const char *key, uint64_t ticket);

/* Makes any request of JetStream. See CLUSTER_JETSTREAM for `last_sequence`. */
bool nats_client_request(struct nats_client *client, const char *subject, struct slice content,
                         uint64_t ticket, uint64_t last_sequence);
