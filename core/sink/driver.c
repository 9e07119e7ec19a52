#include "sink/driver.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/memory.h"

extern const struct driver_kind NATS_DRIVER, MQTT_DRIVER, WEBHOOK_DRIVER, POSTGRES_DRIVER,
    KAFKA_DRIVER;

/* By the key that names the receiver in the config. */
static const struct {
    const char *key;
    const struct driver_kind *kind;
} DRIVERS[] = {
    {"webhook", &WEBHOOK_DRIVER},   {"mqtt", &MQTT_DRIVER},
#if MOONGATE_NATS
    {"nats", &NATS_DRIVER},
#endif
#if MOONGATE_POSTGRES
    {"postgres", &POSTGRES_DRIVER},
#endif
#if MOONGATE_KAFKA
    {"kafka", &KAFKA_DRIVER},
#endif
};

const struct driver_kind *driver_kind_of(const struct sink_config *settings) {
    for (size_t i = 0; i < COUNT_OF(DRIVERS); i++)
        if (!strcmp(DRIVERS[i].key, settings->kind))
            return DRIVERS[i].kind;
    return NULL;
}

void driver_answer(struct delivery *delivery, enum answer answer, const char *cause) {
    delivery->answer = (uint8_t)answer;
    if (cause) {
        free(delivery->cause);
        delivery->cause = memory_copy(cause, strlen(cause));
    }
    struct sink_batch *batch = delivery->batch;
    batch->events[delivery->place] = NULL;
    buffer_append(&batch->host->answered, slice_of(&delivery, sizeof(struct delivery *)));
}

void driver_answer_batch(struct sink_batch *batch, enum answer answer, const char *cause) {
    batch->is_refused_whole = answer == ANSWER_REJECTED || answer == ANSWER_REFUSED;
    if (!batch->count) {
        batch->unanswered = 0;
        batch->is_refused_whole = answer != ANSWER_CONFIRMED;
    }
    for (size_t i = 0; i < batch->count; i++)
        if (batch->events[i])
            driver_answer(batch->events[i], answer, cause);
}

void driver_fail(struct driver_host *host, const char *format, ...) {
    if (host->has_failed)
        return;
    host->has_failed = true;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(host->failure.text, sizeof host->failure.text, format, arguments);
    va_end(arguments);
}

void driver_restart(struct driver_host *host) {
    host->must_restart = true;
}

void driver_rewind(struct driver_host *host, uint64_t since, const char *cause) {
    LOG(LOG_WARN, "a sink delivers its last events again",
        log_text("sink", host->settings->block.name), log_text("cause", cause));
    host->rewind_since = since;
}

void driver_retry_after(struct driver_host *host, uint32_t ms) {
    if (ms > host->retry_after_ms)
        host->retry_after_ms = ms;
}

static bool is_plain(uint8_t byte) {
    return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') ||
           (byte >= '0' && byte <= '9') || byte == '-' || byte == '_';
}

static void append_part(struct buffer **out, char separator, struct slice text) {
    uint8_t *start = buffer_reserve(out, 3 * text.size + 3), *at = start;
    *at++ = (uint8_t)separator;
    if (!text.size)
        *at++ = '%';
    for (size_t i = 0; i < text.size; i++) {
        if (is_plain(text.bytes[i]))
            *at++ = text.bytes[i];
        else
            at += snprintf((char *)at, 4, "%%%02X", text.bytes[i]);
    }
    *at = '\0';
    (*out)->end += (size_t)(at - start);
}

struct slice driver_route(struct buffer **out, const struct event *event, const char *prefix,
                          char separator) {
    buffer_clear(*out);
    buffer_append(out, slice_text(prefix));
    append_part(out, separator, event->device);
    append_part(out, separator, event->topic);
    return buffer_slice(*out);
}

void driver_explain_tls(const struct sink_config *settings, struct error *failure) {
    const struct access *access = &settings->access;
    bool is_unasked = access->secure && !settings->tls && !access->ca && !access->certificate;
    if (is_unasked && (strcasestr(failure->text, "ssl") || strstr(failure->text, "certificate")))
        error_set(failure,
                  "a login on another machine needs TLS with a trusted certificate, so set \"ca\", "
                  "or tls = false on a network that you trust: %s",
                  failure->text);
}
