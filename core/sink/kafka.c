/* Kafka, through librdkafka's idempotent producer. The library retries by itself and keeps each
 * partition in order. With its "gapless guarantee", it sends nothing after a message that has
 * failed for good, so no event can pass an earlier one of its device. */
#include <librdkafka/rdkafka.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/memory.h"
#include "io/blocking.h"
#include "sink/driver.h"

/* This lies just below the limit that brokers have by default. */
enum { USUAL_SET_SIZE = 1000000 };

struct kafka_notes {
    /* The bytes of one set of messages that the broker is known to take, or 0. */
    size_t set_size;
};

struct kafka {
    struct blocking_call closing; /* Destroying a producer waits for its threads. */
    struct driver_host *host;
    rd_kafka_t *producer;
    rd_kafka_topic_t *topic;
    rd_kafka_queue_t *reports;
    ev_io io; /* The library writes to this eventfd when it has reports. */
};

static rd_kafka_t *new_producer(const struct driver_host *host, struct error *error) {
    static const char *const PROTOCOLS[2][2] = {{"plaintext", "sasl_plaintext"},
                                                {"ssl", "sasl_ssl"}};
    const struct sink_config *settings = host->settings;
    const struct access *access = &settings->access;
    const struct kafka_notes *notes = host->notes;
    char message_size[24], set_size[24], topic_wait[24];
    snprintf(message_size, sizeof message_size, "%zu", (size_t)settings->max_message_size);
    snprintf(set_size, sizeof set_size, "%zu", notes->set_size ? notes->set_size : USUAL_SET_SIZE);
    snprintf(topic_wait, sizeof topic_wait, "%u", settings->timeout / 2);
    const char *const PROPERTIES[][2] = {
        {"bootstrap.servers", settings->url},
        {"client.id", settings->client_id ? settings->client_id : "moongate"},
        {"enable.idempotence", "true"},
        {"enable.gapless.guarantee", "true"},
        {"acks", "all"},
        {"partitioner", "murmur2"}, /* as in Java's client */
        {"message.timeout.ms", "0"},
        {"message.max.bytes", message_size},
        {"batch.size", set_size},
        {"queue.buffering.max.messages", "10000000"}, /* The sink limits what is under way. */
        {"topic.metadata.propagation.max.ms", topic_wait},
        {"socket.nagle.disable", "true"},
        {"socket.keepalive.enable", "true"},
        {"security.protocol", PROTOCOLS[access->secure][access->user != NULL]},
        {"ssl.endpoint.identification.algorithm", "https"},
        {"ssl.ca.location", access->ca},
        {"ssl.certificate.location", access->certificate},
        {"ssl.key.location", access->key},
        {"ssl.key.password", access->key ? "none" : NULL}, /* Or else OpenSSL would prompt. */
        {"sasl.mechanism", access->user ? SASL_MECHANISMS[settings->sasl] : NULL},
        {"sasl.username", access->user},
        {"sasl.password", access->password},
    };
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_log_cb(conf, NULL);
    rd_kafka_conf_set_events(conf, RD_KAFKA_EVENT_DR | RD_KAFKA_EVENT_ERROR);
    bool is_valid = true;
    for (size_t i = 0; is_valid && i < COUNT_OF(PROPERTIES); i++)
        is_valid = !PROPERTIES[i][1] ||
                   rd_kafka_conf_set(conf, PROPERTIES[i][0], PROPERTIES[i][1], error->text,
                                     sizeof error->text) == RD_KAFKA_CONF_OK;
    rd_kafka_t *producer =
        is_valid ? rd_kafka_new(RD_KAFKA_PRODUCER, conf, error->text, sizeof error->text) : NULL;
    if (!producer)
        rd_kafka_conf_destroy(conf);
    return producer;
}

static bool is_too_large(rd_kafka_resp_err_t result) {
    return result == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE ||
           result == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE;
}

/* After a failure, the library gives up the other messages with these. They say nothing new. */
static bool is_consequence(rd_kafka_resp_err_t result) {
    return result == RD_KAFKA_RESP_ERR__PURGE_QUEUE || result == RD_KAFKA_RESP_ERR__PURGE_INFLIGHT;
}

/* A report has the messages of one set, which the broker takes or refuses as a whole. So a message
 * is too large only if it was alone, and otherwise the sets must become smaller. */
static void take_report(struct kafka *kafka, rd_kafka_event_t *report) {
    struct driver_host *host = kafka->host;
    size_t count = rd_kafka_event_message_count(report), refused_size = 0;
    for (const rd_kafka_message_t *message; (message = rd_kafka_event_message_next(report));) {
        if (!message->err)
            driver_answer(message->_private, ANSWER_CONFIRMED, NULL);
        else if (is_too_large(message->err) && count == 1)
            driver_answer(message->_private, ANSWER_REJECTED,
                          "larger than the topic's max.message.bytes");
        else if (is_too_large(message->err))
            refused_size += message->len;
        else if (!is_consequence(message->err))
            driver_fail(host, "the topic %s: %s", host->settings->topic,
                        rd_kafka_err2str(message->err));
        if (is_too_large(message->err))
            driver_restart(host);
    }
    if (refused_size)
        ((struct kafka_notes *)host->notes)->set_size = refused_size / 2;
}

static void take_error(struct kafka *kafka, rd_kafka_event_t *event) {
    struct driver_host *host = kafka->host;
    rd_kafka_resp_err_t code = rd_kafka_event_error(event);
    struct error cause;
    error_set(&cause, "%s", rd_kafka_event_error_string(event));
    driver_explain_tls(host->settings, &cause);
    const char *text = cause.text;
    /* A gap is the effect of a failed message, whose own report names the cause. */
    bool is_fatal = rd_kafka_event_error_is_fatal(event);
    if (code == RD_KAFKA_RESP_ERR__AUTHENTICATION || code == RD_KAFKA_RESP_ERR__SSL ||
        (is_fatal && code != RD_KAFKA_RESP_ERR__GAPLESS_GUARANTEE))
        driver_fail(host, "%s", text);
    else if (code != RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN)
        error_set(&host->waiting_for, "%s", text);
    else if (rd_kafka_outq_len(kafka->producer) > 0)
        driver_fail(host, "no broker can be reached: %s", host->waiting_for.text);
}

static void on_ready(struct ev_loop *ev, ev_io *io, int events) {
    (void)ev, (void)events;
    struct kafka *kafka = CONTAINER_OF(io, struct kafka, io);
    eventfd_read(io->fd, &(eventfd_t){0});
    for (rd_kafka_event_t *event; (event = rd_kafka_queue_poll(kafka->reports, 0));) {
        if (rd_kafka_event_type(event) == RD_KAFKA_EVENT_DR)
            take_report(kafka, event);
        else if (rd_kafka_event_type(event) == RD_KAFKA_EVENT_ERROR)
            take_error(kafka, event);
        rd_kafka_event_destroy(event);
    }
}

/* The library gets a copy, because its threads go on for a moment after `close_driver`. */
static rd_kafka_resp_err_t produce(struct kafka *kafka, struct delivery *delivery) {
    const struct event *event = &delivery->event;
    return rd_kafka_producev(
        kafka->producer, RD_KAFKA_V_RKT(kafka->topic), RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
        RD_KAFKA_V_KEY(event->device.size ? event->device.bytes : NULL, event->device.size),
        RD_KAFKA_V_VALUE((void *)delivery->json.bytes, delivery->json.size),
        RD_KAFKA_V_HEADER("id", cursor_format(event->id).text, -1),
        RD_KAFKA_V_HEADER("topic", event->topic.bytes, (ssize_t)event->topic.size),
        RD_KAFKA_V_OPAQUE(delivery), RD_KAFKA_V_END);
}

static void send_batch(struct driver *driver, struct sink_batch *batch) {
    struct kafka *kafka = (struct kafka *)driver;
    struct driver_host *host = kafka->host;
    for (size_t i = 0; i < batch->count && !host->has_failed; i++) {
        rd_kafka_resp_err_t result = produce(kafka, batch->events[i]);
        if (is_too_large(result))
            driver_answer(batch->events[i], ANSWER_REJECTED, "larger than max_message_size");
        else if (result == RD_KAFKA_RESP_ERR__FATAL)
            return; /* A report with the cause is on its way. */
        else if (result)
            driver_fail(host, "the topic %s: %s", host->settings->topic, rd_kafka_err2str(result));
    }
}

static struct driver *open_driver(struct driver_host *host) {
    struct kafka *kafka = memory_new(1, sizeof *kafka);
    struct error error;
    kafka->host = host;
    ev_io_init(&kafka->io, on_ready, eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), EV_READ);
    if (kafka->io.fd < 0) {
        driver_fail(host, "no file descriptor is left");
    } else if (!(kafka->producer = new_producer(host, &error))) {
        driver_fail(host, "%s", error.text);
    } else {
        kafka->topic = rd_kafka_topic_new(kafka->producer, host->settings->topic, NULL);
        kafka->reports = rd_kafka_queue_get_main(kafka->producer);
        rd_kafka_queue_io_event_enable(kafka->reports, kafka->io.fd, &(eventfd_t){1},
                                       sizeof(eventfd_t));
        ev_io_start(host->ev, &kafka->io);
        ev_feed_event(host->ev, &kafka->io, EV_READ); /* An error may have come already. */
    }
    return (struct driver *)kafka;
}

static void destroy_producer(struct blocking_call *call) {
    struct kafka *kafka = (struct kafka *)call;
    if (kafka->producer) {
        rd_kafka_purge(kafka->producer, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
        for (rd_kafka_event_t *event; (event = rd_kafka_queue_poll(kafka->reports, 0));)
            rd_kafka_event_destroy(event);
        rd_kafka_queue_destroy(kafka->reports);
        rd_kafka_topic_destroy(kafka->topic);
        rd_kafka_destroy(kafka->producer);
    }
    if (kafka->io.fd >= 0)
        close(kafka->io.fd);
}

static void free_driver(struct blocking_call *call) {
    free(call);
}

static void close_driver(struct driver *driver) {
    struct kafka *kafka = (struct kafka *)driver;
    ev_io_stop(kafka->host->ev, &kafka->io);
    kafka->closing = (struct blocking_call){.run = destroy_producer, .destroy = free_driver};
    blocking_start(&kafka->closing, kafka->host->ev, "kafka");
    blocking_cancel(&kafka->closing);
}

const struct driver_kind KAFKA_DRIVER = {
    .ordering = ORDERING_STREAM,
    .batch_scale = 8,
    .notes_size = sizeof(struct kafka_notes),
    .open = open_driver,
    .send = send_batch,
    .close = close_driver,
};
