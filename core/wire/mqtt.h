/* MQTT 3.1.1 and 5 on the server's side: reads what a client may send, and writes what it gets.
 * It keeps no state, and a packet that was read points into the bytes that it was read from. */
#pragma once

#include "base/buffer.h"

/* The protocol level of a CONNECT. */
enum mqtt_version { MQTT_311 = 4, MQTT_5 = 5 };

enum mqtt_type {
    MQTT_CONNECT = 1,
    MQTT_CONNACK,
    MQTT_PUBLISH,
    MQTT_PUBACK,
    MQTT_PUBREC,
    MQTT_PUBREL,
    MQTT_PUBCOMP,
    MQTT_SUBSCRIBE,
    MQTT_SUBACK,
    MQTT_UNSUBSCRIBE,
    MQTT_UNSUBACK,
    MQTT_PINGREQ,
    MQTT_PINGRESP,
    MQTT_DISCONNECT,
    MQTT_AUTH,
};

/* The reason codes that the codec itself needs. */
enum mqtt_code {
    MQTT_SUCCESS = 0x00,
    MQTT_FAILURE = 0x80,
    MQTT_MALFORMED = 0x81,
    MQTT_PROTOCOL_ERROR = 0x82,
    MQTT_BAD_VERSION = 0x84,
    MQTT_BAD_CLIENT_ID = 0x85,
    MQTT_BAD_CREDENTIALS = 0x86,
    MQTT_UNAVAILABLE = 0x88,
    MQTT_BUSY = 0x89,
    MQTT_BAD_TOPIC = 0x90,
};

/* The longest topic, and the most that follows a fixed header. */
enum { MQTT_STRING_LIMIT = 0xffff, MQTT_BODY_LIMIT = (1 << 28) - 1 };

/* An application message: a PUBLISH, or a will. */
struct mqtt_message {
    struct slice topic, payload, properties;
    uint8_t qos;
    bool retain;
};

/* A slice that the packet does not have is NULL. */
struct mqtt_packet {
    uint8_t type, version;
    uint8_t code; /* of an acknowledgement or a DISCONNECT */
    uint16_t id;
    struct slice properties; /* for `mqtt_take_property`; a PUBLISH has them in `message` */
    struct slice filters;    /* for `mqtt_take_filter` */
    struct mqtt_message message;

    struct slice client_id, username, password;
    uint16_t keepalive;
    bool clean;

    const char *fault;
};

struct mqtt_property {
    const char *name;
    uint32_t number;
    struct slice key, bytes; /* `bytes` is NULL for a number, and `key` but for a user property */
};

/* Reads one whole packet. `version` is the connection's, which a CONNECT replaces with its own.
 * On any code but MQTT_SUCCESS, `fault` says why, and only `type` and `version` are of use. */
enum mqtt_code mqtt_read(struct slice bytes, enum mqtt_version version, struct mqtt_packet *packet);

/* These take the next item off a part of a packet that was read well. False at the end. */
bool mqtt_take_property(struct slice *properties, struct mqtt_property *property);
bool mqtt_take_filter(struct mqtt_packet *packet, struct slice *filter, uint8_t *qos);

/* What a CONNACK promises. It always says that sessions do not last, and that there are no retained
 * messages, shared subscriptions, subscription identifiers or topic aliases. */
struct mqtt_offer {
    uint32_t max_packet;
    uint16_t receive_max;
    uint16_t keepalive;       /* 0 leaves the client's */
    struct slice assigned_id; /* for a client that gave none */
};

/* Codes are those of version 5. For 3.1.1 the nearest is written, where the packet has any. */
void mqtt_write_connack(struct buffer **out, enum mqtt_version version, uint8_t code,
                        const struct mqtt_offer *offer);

/* A PUBACK, PUBREC or PUBCOMP with one code, or a SUBACK or UNSUBACK with one for each filter. */
void mqtt_write_ack(struct buffer **out, enum mqtt_version version, enum mqtt_type type,
                    uint16_t id, struct slice codes);

/* At QoS 1, or for `id` 0 at QoS 0. False, with nothing written, if it is over `max_packet`. */
bool mqtt_write_publish(struct buffer **out, enum mqtt_version version, uint16_t id,
                        struct slice topic, struct slice payload, uint32_t max_packet);

/* Only version 5 has one for the server. */
void mqtt_write_disconnect(struct buffer **out, uint8_t code);

/* For playing a client of 3.1.1: a clean session with no keepalive, and one filter at QoS 1. */
void mqtt_write_connect(struct buffer **out, struct slice client_id, struct slice username,
                        struct slice password);
void mqtt_write_subscribe(struct buffer **out, uint16_t id, struct slice filter);
