#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/backoff.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/thread.h"
#include "cluster/nats_client_state.h"

enum { INBOX_LIMIT = 8 << 20, FIRST_BACKOFF_MS = 50, FLUSH_MS = 500, HEADER_ROOM = 128 };

/* A server that is cut off from the others still answers pings, so we try another after this many
 * failures to watch. */
enum { WATCH_TRIES = 3 };

void nats_client_report(struct nats_client *client, struct outgoing message, struct slice bytes) {
    if (client->closing) /* Nobody reads the inbox any longer. */
        return;
    channel_await_room(client->inbox, INBOX_LIMIT);
    message_send_now(client->inbox, NO_HANDLE, message, bytes);
}

/* The last part of the subject is a ticket, or 0 for a request. */
static void on_message(natsConnection *connection, natsSubscription *subscription, natsMsg *message,
                       void *client) {
    (void)connection, (void)subscription;
    uint64_t ticket = strtoull(strrchr(natsMsg_GetSubject(message), '.') + 1, NULL, 10);
    size_t size = (size_t)natsMsg_GetDataLength(message);
    struct slice content = slice_of(size ? natsMsg_GetData(message) : "", size);
    if (ticket) {
        enum delivery delivery = natsMsg_IsNoResponders(message) ? NO_RECEIVER : DELIVERED;
        nats_client_report(client,
                           MESSAGE(CLUSTER_REPLY,
                                   ticket - ((struct nats_client *)client)->ticket_offset,
                                   delivery),
                           content);
    } else {
        struct CLUSTER_REQUEST request = {0};
        const char *reply = natsMsg_GetReply(message);
        if (reply && strlen(reply) <= SUBJECT_LIMIT)
            memcpy(request.reply_subject, reply, strlen(reply) + 1);
        nats_client_report(client, MESSAGE_FROM(CLUSTER_REQUEST, &request), content);
    }
    natsMsg_Destroy(message);
}

static void on_subscription_ended(void *client) {
    sem_post(&((struct nats_client *)client)->subscription_ended);
}

static natsStatus dial(struct nats_client *client, natsConnection **connection) {
    const struct cluster_config *settings = client->settings;
    natsOptions *options = NULL;
    natsStatus status =
        nats_prepare(&options, settings->nats, &settings->access, client_timeout_ms(client));
    if (!status) {
        natsOptions_SetSendAsap(options, true); /* Buffering would delay each command by 1 ms. */
        natsOptions_SetPingInterval(options, client_timeout_ms(client) / 2);
        client->dialling_since = clock_ms();
        status = nats_connect(connection, options);
        client->dialling_since = 0;
    }
    natsOptions_Destroy(options);
    char subject[SUBJECT_LIMIT + 1];
    snprintf(subject, sizeof subject, "%s.*", client->own);
    if (status || (status = natsConnection_Subscribe(&client->subscription, *connection, subject,
                                                     on_message, client)))
        return status;
    return natsSubscription_SetOnCompleteCB(client->subscription, on_subscription_ended, client);
}

static void share(struct nats_client *client, natsConnection *connection) {
    pthread_mutex_lock(&client->lock);
    client->connection = connection;
    pthread_mutex_unlock(&client->lock);
}

static void back_off(const struct nats_client *client, unsigned failures) {
    uint32_t ms = backoff_ms(FIRST_BACKOFF_MS, client_timeout_ms(client) / 2, failures);
    if (!client->closing)
        nanosleep(&(struct timespec){ms / 1000, ms % 1000 * 1000000L}, NULL);
}

static bool is_usable(const struct nats_client *client) {
    return !client->closing && !natsConnection_IsClosed(client->connection);
}

/* Returns whether a watch worked at any time. */
static bool use_connection(struct nats_client *client) {
    bool worked = false;
    for (unsigned failures = 0; failures < WATCH_TRIES && is_usable(client);) {
        bool loaded = watch_run(client);
        worked |= loaded;
        failures = loaded ? 0 : failures + 1;
        if (is_usable(client))
            back_off(client, failures);
    }
    return worked;
}

static bool connect_once(struct nats_client *client) {
    natsConnection *connection = NULL;
    natsStatus status = dial(client, &connection);
    bool worked = false;
    if (status) {
        nats_client_report(client, MESSAGE_WITHOUT_FIELDS(CLUSTER_WATCH_ENDED),
                           slice_text(nats_explain(status)));
    } else {
        share(client, connection);
        worked = use_connection(client);
        share(client, NULL);
    }
    natsConnection_Close(connection);
    while (!status && sem_wait(&client->subscription_ended))
        continue;
    natsSubscription_Destroy(client->subscription);
    natsConnection_Destroy(connection);
    client->subscription = NULL;
    return worked;
}

static void *run_client(void *argument) {
    struct nats_client *client = argument;
    thread_accept_interrupts();
    for (unsigned failures = 0; !client->closing; back_off(client, failures))
        failures = connect_once(client) ? 0 : failures + 1;
    return NULL;
}

struct nats_client *nats_client_open(struct channel *inbox, const struct cluster_config *settings,
                                     uint64_t run) {
    struct nats_client *client = memory_new(1, sizeof *client);
    client->inbox = inbox;
    client->ticket_offset = (uint64_t)arc4random() << 31;
    client->settings = settings;
    snprintf(client->prefix, sizeof client->prefix, "_MOONGATE.%s", settings->name);
    snprintf(client->own, sizeof client->own, "%s.%" PRIx64, client->prefix, run);
    snprintf(client->presence, sizeof client->presence, "moongate_%s_presence", settings->name);
    snprintf(client->claims, sizeof client->claims, "moongate_%s_claims", settings->name);
    pthread_mutex_init(&client->lock, NULL);
    sem_init(&client->subscription_ended, 0, 0);
    client->thread = thread_start("nats", run_client, client);
    return client;
}

void nats_client_close(struct nats_client *client, struct chain *unread) {
    pthread_mutex_lock(&client->lock);
    client->closing = true;
    if (client->connection) {
        natsConnection_FlushTimeout(client->connection, FLUSH_MS);
        natsConnection_Close(client->connection);
    }
    pthread_mutex_unlock(&client->lock);
    channel_take(client->inbox, unread);
    if (!thread_join_or_abandon(client->thread))
        return;
    pthread_mutex_destroy(&client->lock);
    sem_destroy(&client->subscription_ended);
    free(client);
}

void nats_client_rewatch(struct nats_client *client) {
    client->stalled = true;
}

void nats_client_tick(struct nats_client *client) {
    uint64_t since = client->dialling_since, now = clock_ms();
    if (since && now > since + client_timeout_ms(client) &&
        atomic_compare_exchange_strong(&client->dialling_since, &since, now))
        thread_interrupt(client->thread);
}

/* A write with a condition is stored only if the sequence that the header names is this one. */
struct condition {
    const char *header;
    uint64_t sequence;
};

static const char OF_KEY[] = "Nats-Expected-Last-Subject-Sequence";
static const char OF_STREAM[] = "Nats-Expected-Last-Sequence";

static void write_reply_subject(char subject[SUBJECT_LIMIT + 1], const struct nats_client *client,
                                uint64_t ticket) {
    snprintf(subject, SUBJECT_LIMIT + 1, "%s.%" PRIu64, client->own,
             ticket + client->ticket_offset);
}

static natsStatus transmit(struct nats_client *client, const char *subject, struct slice content,
                           uint64_t ticket, const struct condition *condition) {
    char reply[SUBJECT_LIMIT + 1], expected[24];
    write_reply_subject(reply, client, ticket);
    natsMsg *message = NULL;
    natsStatus status = natsMsg_Create(&message, subject, ticket ? reply : NULL,
                                       (const char *)content.bytes, (int)content.size);
    if (!status && condition) {
        snprintf(expected, sizeof expected, "%" PRIu64, condition->sequence);
        status = natsMsgHeader_Set(message, condition->header, expected);
    }
    if (!status)
        status = natsConnection_PublishMsg(client->connection, message);
    natsMsg_Destroy(message);
    return status;
}

static bool publish(struct nats_client *client, const char *subject, struct slice content,
                    uint64_t ticket, const struct condition *condition) {
    pthread_mutex_lock(&client->lock);
    bool open = client->connection && !natsConnection_IsClosed(client->connection);
    bool fits = open && content.size + HEADER_ROOM <=
                            (size_t)natsConnection_GetMaxPayload(client->connection);
    /* Half of it may have been written, and nothing can follow that. */
    if (fits && transmit(client, subject, content, ticket, condition))
        natsConnection_Close(client->connection);
    pthread_mutex_unlock(&client->lock);
    if (!fits && ticket)
        message_send_now(client->inbox, NO_HANDLE,
                         MESSAGE(CLUSTER_REPLY, ticket, open ? OVER_MAX_PAYLOAD : NO_RECEIVER),
                         NO_BYTES);
    return fits;
}

bool nats_client_send(struct nats_client *client, uint64_t run, struct slice fields,
                      uint64_t ticket) {
    char subject[SUBJECT_LIMIT + 1];
    snprintf(subject, sizeof subject, "%s.%" PRIx64 ".0", client->prefix, run);
    return publish(client, subject, fields, ticket, NULL);
}

bool nats_client_reply(struct nats_client *client, const char *subject, struct slice fields) {
    return *subject && publish(client, subject, fields, 0, NULL);
}

bool nats_client_echo(struct nats_client *client, uint64_t ticket) {
    char subject[SUBJECT_LIMIT + 1];
    write_reply_subject(subject, client, ticket);
    return publish(client, subject, slice_text(""), ticket, NULL);
}

bool nats_client_put(struct nats_client *client, const char *key, struct slice value,
                     const uint64_t *revision) {
    char subject[256];
    snprintf(subject, sizeof subject, "$KV.%s.%s", client->presence, key);
    return publish(client, subject, value, 0,
                   revision ? &(struct condition){OF_KEY, *revision} : NULL);
}

bool nats_client_claim(struct nats_client *client, const char *key, struct slice value,
                       uint64_t ticket) {
    char subject[256];
    snprintf(subject, sizeof subject, "$KV.%s.%s", client->claims, key);
    return publish(client, subject, value, ticket, &(struct condition){OF_KEY, 0});
}

/* This asks the leader, since a direct get may reach a stale replica. */
bool nats_client_read_claim(struct nats_client *client, const char *key, uint64_t ticket) {
    char subject[256], query[256];
    snprintf(subject, sizeof subject, "$JS.API.STREAM.MSG.GET.KV_%s", client->claims);
    snprintf(query, sizeof query, "{\"last_by_subj\":\"$KV.%s.%s\"}", client->claims, key);
    return publish(client, subject, slice_text(query), ticket, NULL);
}

bool nats_client_request(struct nats_client *client, const char *subject, struct slice content,
                         uint64_t ticket, uint64_t last_sequence) {
    return publish(client, subject, content, ticket,
                   last_sequence ? &(struct condition){OF_STREAM, last_sequence} : NULL);
}
