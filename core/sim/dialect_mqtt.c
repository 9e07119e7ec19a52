/* MQTT 3.1.1. A report is a PUBLISH at QoS 1, and its reply the PUBACK. */
#include "base/memory.h"
#include "sim/dialect.h"
#include "wire/field.h"
#include "wire/mqtt.h"

static void log_in(const struct plan *plan, uint64_t device, struct buffer **out) {
    struct buffer *id = NULL, *filter = NULL;
    plan_write_id(plan, device, &id);
    mqtt_write_connect(out, buffer_slice(id), buffer_slice(id), slice_text(plan->secret));
    if (plan->filter) {
        plan_expand(plan, device, slice_text(plan->filter), buffer_append, &filter);
        mqtt_write_subscribe(out, 1, buffer_slice(filter));
    }
    buffer_release(&id);
    buffer_release(&filter);
}

static void report(const struct plan *plan, uint32_t sequence, struct slice body,
                   struct buffer **out) {
    mqtt_write_publish(out, MQTT_311, (uint16_t)sequence, slice_text(plan->topic), body,
                       UINT32_MAX);
}

static enum heard_kind refuse(struct hearing *hearing, const char *code) {
    hearing->body = slice_text(code);
    return HEARD_REFUSAL;
}

/* A device that subscribes is in once it has the SUBACK. */
static enum heard_kind hear_welcome(struct hearing *hearing, unsigned type, struct slice content) {
    static const char *const REFUSALS[] = {NULL,          "bad_version",  "bad_client_id",
                                           "unavailable", "unauthorized", "not_authorized"};
    if (hearing->logged_in || content.size != (type == MQTT_CONNACK ? 2 : 3))
        return HEARD_FAULT;
    uint8_t code = content.bytes[content.size - 1];
    if (type == MQTT_SUBACK)
        return code == MQTT_FAILURE ? refuse(hearing, "not_subscribed") : HEARD_REPLY;
    if (code)
        return code < COUNT_OF(REFUSALS) ? refuse(hearing, REFUSALS[code]) : HEARD_FAULT;
    return hearing->plan->filter ? HEARD_CHATTER : HEARD_REPLY;
}

static enum heard_kind hear(struct hearing *hearing, struct slice *input) {
    struct slice rest = slice_skip(*input, 1);
    uint64_t length;
    enum field_result result = field_take((struct field){FIELD_VARINT, 4}, &rest, &length);
    if (result != FIELD_WHOLE || rest.size < length)
        return result == FIELD_BAD ? HEARD_FAULT : HEARD_NOTHING;
    struct slice whole = slice_take(input, input->size - rest.size + length);
    unsigned type = whole.bytes[0] >> 4;
    if (type == MQTT_CONNACK || type == MQTT_SUBACK)
        return hear_welcome(hearing, type, slice_take(&rest, length));

    struct mqtt_packet packet; /* the other two are the same in both directions */
    if (mqtt_read(whole, MQTT_311, &packet) != MQTT_SUCCESS)
        return HEARD_FAULT;
    hearing->sequence = packet.id;
    if (type != MQTT_PUBLISH)
        return type == MQTT_PUBACK && hearing->logged_in ? HEARD_REPLY : HEARD_FAULT;
    if (!packet.message.qos)
        return HEARD_NOTIFICATION;
    mqtt_write_ack(hearing->answer, MQTT_311, MQTT_PUBACK, packet.id, slice_text(""));
    return HEARD_REQUEST;
}

const struct dialect DIALECT_MQTT = {
    .name = "mqtt",
    .default_body = "{\"temp\":21.5}",
    .subprotocol = "mqtt",
    .last_sequence = UINT16_MAX,
    .parse = dialect_parse_text,
    .log_in = log_in,
    .report = report,
    .hear = hear,
};
