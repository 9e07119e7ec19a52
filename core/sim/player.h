/* One native device, played a step at a time. During every step it prints each frame that arrives
 * as a line of JSON on standard output, and answers the gateway's requests. A step that returns
 * false has lost the conversation, and only `player_close` may follow. */
#pragma once

#include "sim/client.h"

/* A frame's type with a msgpack body, which may be NULL. */
struct player_message {
    uint16_t type;
    struct buffer *body;
};

struct player_options {
    struct address address;
    SSL_CTX *tls; /* or NULL */
    bool notify, deflate;
    uint64_t timeout_ms; /* for each step */
    /* Responses to the gateway's requests; the last one of a type counts. */
    struct player_message *replies;
    size_t reply_count;
};

struct player {
    const struct player_options *options;
    struct client client;
    uint32_t sequence;
    uint16_t type;      /* of the latest frame sent */
    bool awaiting;      /* its response */
    bool answered_well; /* false if that was an error response */
};

/* Needs `player_close` only if it succeeds. */
bool player_connect(struct player *player, const struct player_options *options,
                    struct error *error);
void player_close(struct player *player);

/* Sends a request and waits for its response, or sends a notification. */
bool player_send(struct player *player, struct player_message message, struct error *error);

/* Waits, for as long as it takes, until `fd` can be read. */
bool player_await_input(struct player *player, int fd, struct error *error);

bool player_stay(struct player *player, uint64_t duration_ms, struct error *error);

/* Writes what is left. After notifications it half-closes, and waits for the gateway's close, which
 * is the only sign that they have all been read. */
bool player_finish(struct player *player, struct error *error);
