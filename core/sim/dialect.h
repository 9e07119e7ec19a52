/* What a fleet's devices say, and how they read the gateway's answers. A dialect keeps no state. */
#pragma once

#include "sim/plan.h"

enum heard_kind {
    HEARD_NOTHING, /* until more bytes come */
    HEARD_FAULT,
    HEARD_CHATTER, /* of no interest, as a ping is */
    HEARD_REPLY,   /* to the login, or once logged in to a report */
    HEARD_REFUSAL, /* the same, but an error */
    HEARD_REQUEST,
    HEARD_NOTIFICATION,
    HEARD_GOAWAY,
};

/* The caller sets the first three, and releases `scratch`. */
struct hearing {
    const struct plan *plan;
    bool logged_in;
    struct buffer **answer; /* where to append what the frame calls for */
    struct buffer *scratch;

    uint32_t sequence;
    struct slice body; /* of a refusal, its code */
    uint64_t retry_after_ms;
};

struct dialect {
    const char *name;
    const char *default_body; /* or NULL */
    const char *subprotocol;  /* the default on a WebSocket, or NULL */
    bool is_text;
    uint32_t last_sequence; /* they run from 1. With 0, replies have none and come in order */

    /* Reads a body as a user writes it. */
    bool (*parse)(struct buffer **out, struct slice text, struct error *error);

    void (*log_in)(const struct plan *plan, uint64_t device, struct buffer **out);
    void (*report)(const struct plan *plan, uint32_t sequence, struct slice body,
                   struct buffer **out);

    /* Takes one frame off the front of `input`, which is not empty. */
    enum heard_kind (*hear)(struct hearing *hearing, struct slice *input);

    /* NULL if replies have no body. */
    bool (*meets)(struct slice expected, struct slice body);
};

extern const struct dialect DIALECT_NATIVE, DIALECT_MQTT, DIALECT_HEX, DIALECT_TEXT;

/* A `parse` that takes the text as it is. */
bool dialect_parse_text(struct buffer **out, struct slice text, struct error *error);
