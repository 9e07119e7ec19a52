/* NATS JetStream. Since nats.c blocks, one thread connects and publishes, and another waits for
 * the acknowledgements. They get copies of the events, and never touch the sink's. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/thread.h"
#include "io/nats.h"
#include "sink/driver.h"
#include "wire/json.h"

enum { WAIT_SLICE_MS = 50, REPLICAS = 3 };

/* Chains gain little with a server that answers one of a few pings within this time. */
enum { NEAR_NS = 3000000, PING_COUNT = 3 };

/* The server counts this, and the id, as part of a message. */
enum { HEADER_SIZE = sizeof "NATS/1.0\r\nNats-Msg-Id: \r\n\r\n" - 1 };

/* The stream takes a message with this header only if its last one has that id. */
static const char CHAIN_HEADER[] = "Nats-Expected-Last-Msg-Id";

/* An event that is under way. Its reply subject ends with its index in the table and its serial. */
struct slot {
    struct delivery *delivery;
    uint64_t serial;
};

struct outgoing_event {
    natsMsg *message;
    size_t size;
    uint64_t tag;
};

/* An answer from one of the threads. */
struct reply {
    uint64_t tag;
    enum answer answer;
    char *cause;
};

struct nats {
    /* Only the sink's thread touches these. */
    struct driver_host *host;
    struct buffer *slots, *free_slots, *subject;
    uint64_t serial;
    char id_suffix[16], last_id[100];

    /* These never change. */
    const struct config *config;
    const struct sink_config *settings;
    struct ev_loop *ev;
    natsInbox *inbox;
    bool has_publisher;
    pthread_t publisher;

    /* The publisher sets these before it starts the reader. */
    natsConnection *connection;
    natsSubscription *answers;
    struct error stream_fault;

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t has_work;
    ev_async has_news;
    struct buffer *outgoing, *replies;
    struct error failure;
    atomic_bool is_closing, takes_chains;
    atomic_int users; /* The sink's thread and the publisher, of which the last frees this. */
};

enum { TAG_INDEX_BITS = 20 };

/* Hands a reply, or else a failure, to the sink's thread. */
static void report(struct nats *nats, struct reply reply, const char *failure) {
    pthread_mutex_lock(&nats->lock);
    if (!failure)
        buffer_append(&nats->replies, slice_of(&reply, sizeof reply));
    else if (!nats->failure.text[0])
        error_set(&nats->failure, "%s", failure);
    if (!nats->is_closing)
        ev_async_send(nats->ev, &nats->has_news);
    pthread_mutex_unlock(&nats->lock);
}

static void fail(struct nats *nats, const char *cause) {
    report(nats, (struct reply){0}, cause);
}

static void answer(struct nats *nats, uint64_t tag, enum answer answer, struct slice cause) {
    report(nats,
           (struct reply){tag, answer, cause.size ? memory_copy(cause.bytes, cause.size) : NULL},
           NULL);
}

static struct json_document open_json(natsMsg *message) {
    return json_open(slice_of(natsMsg_GetData(message), (size_t)natsMsg_GetDataLength(message)));
}

static void read_acknowledgement(struct nats *nats, natsMsg *message) {
    uint64_t tag = strtoull(strrchr(natsMsg_GetSubject(message), '.') + 1, NULL, 10);
    struct json_document json = open_json(message);
    const struct tape_item *error = tape_member(json.root, "error");
    const struct tape_item *text = tape_member(error, "description");
    if (tape_is(text, TAPE_STR)) {
        struct error cause;
        error_set(&cause, "JetStream answered: %.*s", (int)text->size, text->bytes);
        bool is_too_large =
            tape_number(tape_member(error, "err_code")) == JSStreamMessageExceedsMaximumErr;
        answer(nats, tag, is_too_large ? ANSWER_REJECTED : ANSWER_RETRY, slice_text(cause.text));
    } else if (tape_is(tape_member(json.root, "stream"), TAPE_STR)) {
        answer(nats, tag, ANSWER_CONFIRMED, slice_text(""));
    } /* Anything else is from a plain subscriber that answers requests, and has stored nothing. */
    json_close(&json);
}

static void *read_answers(void *context) {
    struct nats *nats = context;
    thread_use_batch_policy(); /* nats.c hands over each answer by itself. */
    struct error cause = {0};
    while (!nats->is_closing && !cause.text[0]) {
        natsMsg *message = NULL;
        const char *complaint = NULL;
        natsStatus status = natsSubscription_NextMsg(&message, nats->answers, WAIT_SLICE_MS);
        if (status == NATS_OK)
            read_acknowledgement(nats, message);
        else if (status == NATS_NO_RESPONDERS)
            error_set(&cause, "no stream takes the subjects %s.>%s", nats->settings->prefix,
                      nats->stream_fault.text);
        else if (status != NATS_TIMEOUT)
            error_set(&cause, "%s", nats_explain(status));
        else if (natsConnection_GetLastError(nats->connection, &complaint) &&
                 strstr(complaint, nats->settings->prefix))
            error_set(&cause, "%s", complaint); /* A publish was not permitted. */
        natsMsg_Destroy(message);
    }
    fail(nats, cause.text);
    return NULL;
}

static natsStatus add_stream(struct nats *nats, jsCtx *js, const char *subjects, jsErrCode *code) {
    jsStreamConfig stream;
    jsStreamConfig_Init(&stream);
    stream.Name = nats->settings->stream;
    stream.Subjects = &subjects;
    stream.SubjectsLen = 1;
    /* A server does not say how large its cluster is, but refuses more replicas than it has. */
    for (stream.Replicas = REPLICAS;; stream.Replicas--) {
        natsStatus status = js_AddStream(NULL, js, &stream, NULL, code);
        bool has_too_few = *code == JSStreamReplicasNotSupportedErr ||
                           *code == JSClusterNoPeersErr || *code == JSInsufficientResourcesErr;
        if (!status)
            LOG(LOG_INFO, "a stream was created", log_text("sink", nats->settings->block.name),
                log_text("stream", stream.Name), log_text("subjects", subjects),
                log_number("replicas", (uint64_t)stream.Replicas));
        if (!status || !has_too_few || stream.Replicas == 1)
            return status;
    }
}

/* Failing is no reason not to publish: there may be a stream that we have no right to see. */
static void create_stream(struct nats *nats) {
    char subjects[300];
    snprintf(subjects, sizeof subjects, "%s.>", nats->settings->prefix);
    jsOptions options;
    jsOptions_Init(&options);
    options.Wait = nats->settings->timeout / 4 + 1;
    jsCtx *js = NULL;
    jsErrCode code = 0;
    natsStatus status = natsConnection_JetStream(&js, nats->connection, &options);
    if (!status)
        status = add_stream(nats, js, subjects, &code);
    jsCtx_Destroy(js);
    if (status == NATS_NO_RESPONDERS)
        error_set(&nats->stream_fault, "; the server runs without JetStream");
    else if (code == JSStreamNameExistErr)
        error_set(&nats->stream_fault, "; the stream %s has other subjects",
                  nats->settings->stream);
    else if (status)
        error_set(&nats->stream_fault, "; creating one failed: %s (%d)", natsStatus_GetText(status),
                  (int)code);
}

/* Calls the JetStream API. The caller destroys `*reply`. */
static natsStatus ask(struct nats *nats, const char *subject, const char *question,
                      natsMsg **reply) {
    char inbox[80];
    snprintf(inbox, sizeof inbox, "%s.0", nats->inbox);
    int64_t wait_ms = nats->settings->timeout / 4 + 1;
    natsConnection_PublishRequestString(nats->connection, subject, inbox, question);
    /* A user who may not ask gets no reply, but an error that comes before the flush ends. */
    const char *complaint = NULL;
    if (natsConnection_FlushTimeout(nats->connection, wait_ms) ||
        natsConnection_GetLastError(nats->connection, &complaint) == NATS_NOT_PERMITTED)
        return NATS_NOT_PERMITTED;
    return natsSubscription_NextMsg(reply, nats->answers, wait_ms);
}

/* Returns false only if the server says that no stream takes the subjects, or has no JetStream. */
static bool may_have_stream(struct nats *nats, const char *filter) {
    natsMsg *message = NULL;
    natsStatus status = ask(nats, "$JS.API.STREAM.NAMES", filter, &message);
    if (status)
        return status != NATS_NO_RESPONDERS;
    struct json_document json = open_json(message);
    bool may_have =
        tape_member(json.root, "error") || tape_number(tape_member(json.root, "total")) > 0;
    json_close(&json);
    natsMsg_Destroy(message);
    return may_have;
}

/* In a cluster, each replica checks CHAIN_HEADER against a last id of its own. We do not rely on
 * their agreeing, so only a server that stands alone gets chains. */
static bool suits_chains(struct nats *nats, const char *filter) {
    int64_t round_trip = 0;
    for (int i = 0; i < PING_COUNT; i++)
        if (natsConnection_GetRTT(nats->connection, &round_trip) || round_trip < NEAR_NS)
            return false;
    natsMsg *message = NULL;
    if (ask(nats, "$JS.API.STREAM.LIST", filter, &message))
        return false;
    struct json_document json = open_json(message);
    const struct tape_item *streams = tape_member(json.root, "streams");
    bool stands_alone = tape_is(streams, TAPE_ARRAY) && streams->size &&
                        !tape_member(tape_member(streams + 1, "cluster"), "name");
    json_close(&json);
    natsMsg_Destroy(message);
    return stands_alone;
}

static natsStatus connect_to_server(struct nats *nats) {
    const struct sink_config *settings = nats->settings;
    natsOptions *options = NULL;
    natsStatus status =
        nats_prepare(&options, settings->nats, &settings->access, settings->timeout);
    if (!status)
        status = nats_connect(&nats->connection, options);
    natsOptions_Destroy(options);
    if (status)
        return status;
    char subject[80];
    snprintf(subject, sizeof subject, "%s.*", nats->inbox);
    status = natsConnection_SubscribeSync(&nats->answers, nats->connection, subject);
    char filter[320];
    snprintf(filter, sizeof filter, "{\"subject\":\"%s.>\"}", settings->prefix);
    if (!status && settings->create_stream && !may_have_stream(nats, filter))
        create_stream(nats);
    nats->takes_chains = !status && settings->chain && suits_chains(nats, filter);
    return status;
}

/* Destroys the messages, also those that it does not publish because `status` is a failure. */
static natsStatus publish_all(struct nats *nats, struct buffer *list, natsStatus status) {
    const struct outgoing_event *events = (const struct outgoing_event *)buffer_slice(list).bytes;
    size_t limit = status ? 0 : (size_t)natsConnection_GetMaxPayload(nats->connection);
    for (size_t i = 0; i < buffer_size(list) / sizeof *events; i++) {
        if (!status && events[i].size > limit)
            answer(nats, events[i].tag, ANSWER_REJECTED,
                   slice_text("larger than the server's max_payload"));
        else if (!status)
            status = natsConnection_PublishMsg(nats->connection, events[i].message);
        natsMsg_Destroy(events[i].message);
    }
    buffer_release(&list);
    return status;
}

static void release(struct nats *nats);

static void *publish_events(void *context) {
    struct nats *nats = context;
    thread_accept_interrupts(); /* The TLS handshake of nats.c has no time limit. */
    natsStatus status = connect_to_server(nats);
    pthread_t reader;
    struct error error;
    bool has_reader = !status && thread_try_start(&reader, "sink-nats", read_answers, nats, &error);
    if (!status && !has_reader)
        fail(nats, error.text);
    while (has_reader && !status && !nats->is_closing) {
        pthread_mutex_lock(&nats->lock);
        while (!nats->outgoing && !nats->is_closing)
            pthread_cond_wait(&nats->has_work, &nats->lock);
        struct buffer *events = nats->outgoing;
        nats->outgoing = NULL;
        pthread_mutex_unlock(&nats->lock);
        status = publish_all(nats, events, nats->is_closing ? NATS_CONNECTION_CLOSED : NATS_OK);
        if (!status) /* Or else the library would wait a millisecond for more. */
            natsConnection_FlushTimeout(nats->connection, 1);
    }
    if (status)
        fail(nats, nats_explain(status));
    natsConnection_Close(nats->connection);
    if (has_reader)
        pthread_join(reader, NULL);
    natsSubscription_Destroy(nats->answers);
    natsConnection_Destroy(nats->connection);
    release(nats);
    return NULL;
}

static struct slot *slot_at(const struct nats *nats, uint32_t index) {
    return index < buffer_size(nats->slots) / sizeof(struct slot)
               ? (struct slot *)buffer_slice(nats->slots).bytes + index
               : NULL;
}

static void take_replies(struct nats *nats, struct buffer *list) {
    const struct reply *replies = (const struct reply *)buffer_slice(list).bytes;
    for (size_t i = 0; i < buffer_size(list) / sizeof *replies; i++) {
        uint32_t index = replies[i].tag & ((1 << TAG_INDEX_BITS) - 1);
        struct slot *slot = slot_at(nats, index);
        if (slot && slot->delivery && slot->serial == replies[i].tag >> TAG_INDEX_BITS) {
            /* Its own fault, if it has one, shows once it is the first of a chain. */
            if (slot->delivery->is_chained && replies[i].answer != ANSWER_CONFIRMED)
                driver_answer(slot->delivery, ANSWER_UNCHAINED, NULL);
            else
                driver_answer(slot->delivery, replies[i].answer, replies[i].cause);
            slot->delivery = NULL;
            buffer_append(&nats->free_slots, slice_of(&index, sizeof index));
        }
        free(replies[i].cause);
    }
    buffer_release(&list);
}

static void on_news(struct ev_loop *ev, ev_async *async, int events) {
    (void)ev, (void)events;
    struct nats *nats = CONTAINER_OF(async, struct nats, has_news);
    pthread_mutex_lock(&nats->lock);
    struct buffer *replies = nats->replies;
    nats->replies = NULL;
    nats->host->takes_chains = nats->takes_chains;
    if (nats->failure.text[0])
        driver_fail(nats->host, "%s", nats->failure.text);
    pthread_mutex_unlock(&nats->lock);
    take_replies(nats, replies);
}

static uint64_t add_slot(struct nats *nats, struct delivery *delivery) {
    uint32_t index = (uint32_t)(buffer_size(nats->slots) / sizeof(struct slot));
    if (buffer_size(nats->free_slots))
        memcpy(&index, nats->free_slots->bytes + (nats->free_slots->end -= sizeof index),
               sizeof index);
    else
        buffer_append(&nats->slots, slice_of(&(struct slot){0}, sizeof(struct slot)));
    *slot_at(nats, index) = (struct slot){delivery, ++nats->serial};
    return nats->serial << TAG_INDEX_BITS | index;
}

static struct outgoing_event copy_event(struct nats *nats, struct delivery *delivery) {
    struct outgoing_event copy = {.tag = add_slot(nats, delivery)};
    char reply[80], id[sizeof nats->last_id];
    snprintf(reply, sizeof reply, "%s.%" PRIu64, nats->inbox, copy.tag);
    /* The stream would drop an event that comes again after a rewind as a duplicate. */
    char *end = stpcpy(stpcpy(id, cursor_format(delivery->event.id).text), nats->id_suffix);
    if (delivery->rewinds)
        end += snprintf(end, sizeof "#4294967295", "#%" PRIu32, delivery->rewinds);
    copy.size = HEADER_SIZE + (size_t)(end - id) + delivery->json.size;
    struct slice subject =
        driver_route(&nats->subject, &delivery->event, nats->settings->prefix, '.');
    if (natsMsg_Create(&copy.message, (const char *)subject.bytes, reply,
                       (const char *)delivery->json.bytes, (int)delivery->json.size) ||
        natsMsgHeader_Set(copy.message, "Nats-Msg-Id", id) ||
        (delivery->is_chained && natsMsgHeader_Set(copy.message, CHAIN_HEADER, nats->last_id)))
        memory_granted(NULL);
    if (delivery->is_chained)
        copy.size += strlen(CHAIN_HEADER) + strlen(": \r\n") + strlen(nats->last_id);
    memcpy(nats->last_id, id, sizeof id);
    return copy;
}

static void send_batch(struct driver *driver, struct sink_batch *batch) {
    struct nats *nats = (struct nats *)driver;
    struct outgoing_event *copies = memory_new(batch->count, sizeof *copies);
    for (size_t i = 0; i < batch->count; i++)
        copies[i] = copy_event(nats, batch->events[i]);
    pthread_mutex_lock(&nats->lock);
    buffer_append(&nats->outgoing, slice_of(copies, batch->count * sizeof *copies));
    pthread_mutex_unlock(&nats->lock);
    pthread_cond_signal(&nats->has_work);
    free(copies);
}

/* Sinks with different prefixes may feed one stream, which must not take one's events for
 * duplicates of the other's. */
static void choose_id_suffix(struct nats *nats) {
    const char *prefix = nats->settings->prefix;
    for (size_t i = 0; i < nats->config->sink_count; i++) {
        const struct sink_config *other = &nats->config->sinks[i];
        if (other->nats && strcmp(other->prefix, prefix) != 0 &&
            strcmp(prefix, "moongate.events") != 0)
            snprintf(nats->id_suffix, sizeof nats->id_suffix, "@%08lx",
                     crc32_z(0, (const uint8_t *)prefix, strlen(prefix)));
    }
}

static struct driver *open_driver(struct driver_host *host) {
    struct nats *nats = memory_new(1, sizeof *nats);
    *nats = (struct nats){host, .config = config_hold(host->config), .settings = host->settings,
                          .ev = host->ev, .users = 2};
    if (natsInbox_Create(&nats->inbox))
        memory_granted(NULL);
    choose_id_suffix(nats);
    pthread_mutex_init(&nats->lock, NULL);
    pthread_cond_init(&nats->has_work, NULL);
    ev_async_init(&nats->has_news, on_news);
    ev_async_start(host->ev, &nats->has_news);
    struct error error;
    nats->has_publisher =
        thread_try_start(&nats->publisher, "sink-nats", publish_events, nats, &error);
    if (!nats->has_publisher) {
        nats->users--;
        driver_fail(host, "%s", error.text);
    }
    return (struct driver *)nats;
}

static void release(struct nats *nats) {
    if (--nats->users)
        return;
    publish_all(nats, nats->outgoing, NATS_CONNECTION_CLOSED);
    take_replies(nats, nats->replies);
    natsInbox_Destroy(nats->inbox);
    pthread_cond_destroy(&nats->has_work);
    pthread_mutex_destroy(&nats->lock);
    config_release(nats->config);
    free(nats);
}

static void close_driver(struct driver *driver) {
    struct nats *nats = (struct nats *)driver;
    pthread_mutex_lock(&nats->lock);
    nats->is_closing = true;
    pthread_mutex_unlock(&nats->lock);
    pthread_cond_signal(&nats->has_work);
    ev_async_stop(nats->ev, &nats->has_news);
    buffer_release(&nats->slots);
    buffer_release(&nats->free_slots);
    buffer_release(&nats->subject);
    if (nats->has_publisher)
        thread_join_or_abandon(nats->publisher);
    release(nats);
}

const struct driver_kind NATS_DRIVER = {
    .ordering = ORDERING_EVENT,
    .open = open_driver,
    .send = send_batch,
    .close = close_driver,
};
