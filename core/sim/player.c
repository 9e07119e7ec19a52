#include "sim/player.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/memory.h"
#include "wire/json.h"
#include "wire/pack.h"

static bool print_frame(const struct native_frame *frame, struct error *error) {
    struct buffer *line = NULL;
    buffer_printf(&line, "{\"type\":%u,", frame->type);
    if (!(frame->flags & NATIVE_RESPONSE))
        buffer_printf(&line, "\"kind\":\"%s\",", frame->flags ? "request" : "notification");
    buffer_printf(&line, "\"%s\":", frame->flags & NATIVE_ERROR ? "error" : "body");
    bool printed =
        json_from_msgpack(&line, frame->body, error) ||
        error_set(error, "cannot print a frame of type 0x%04x: %s", frame->type, error->text);
    buffer_append(&line, slice_text("}\n"));
    if (printed &&
        (!fwrite(buffer_slice(line).bytes, buffer_size(line), 1, stdout) || fflush(stdout)))
        printed = error_set(error, "cannot write to standard output: %s", strerror(errno));
    buffer_release(&line);
    return printed;
}

static const struct player_message *find_reply(const struct player_options *options,
                                               uint16_t type) {
    for (size_t i = options->reply_count; i--;)
        if (options->replies[i].type == type)
            return &options->replies[i];
    return NULL;
}

static void answer(struct player *player, struct native_frame frame) {
    const struct player_message *reply = find_reply(player->options, frame.type);
    struct buffer *refusal = NULL;
    frame.flags = NATIVE_RESPONSE;
    if (reply) {
        frame.body = buffer_slice(reply->body);
    } else if (frame.type != NATIVE_PING) {
        pack_map(&refusal, 2);
        pack_text(&refusal, "code");
        pack_text(&refusal, "unknown_type");
        pack_text(&refusal, "message");
        pack_text(&refusal, "the device has no reply for this type");
        frame.flags |= NATIVE_ERROR;
        frame.body = buffer_slice(refusal);
    }
    client_send(&player->client, frame);
    buffer_release(&refusal);
}

static bool handle(struct player *player, const struct native_frame *frame, struct error *error) {
    if (frame->flags & NATIVE_RESPONSE) {
        if (!player->awaiting || frame->sequence != player->sequence || frame->type != player->type)
            return error_set(error, "a response of type 0x%04x with sequence %u matches no request",
                             frame->type, frame->sequence);
        player->awaiting = false;
        player->answered_well = !(frame->flags & NATIVE_ERROR);
    } else if (frame->flags & NATIVE_REQUEST) {
        answer(player, *frame);
    }
    return print_frame(frame, error);
}

static bool report_end(const struct player *player, struct error *error) {
    const struct client *client = &player->client;
    if (client->failure)
        error_set(error, "the connection was lost: %s",
                  client->fault ? client->fault : strerror(client->failure));
    else if (buffer_size(client->input))
        error_set(error, "the gateway closed the connection in the middle of a frame");
    else
        error_set(error, "the gateway closed the connection");
    if (player->awaiting)
        error_set(error, "no response to 0x%04x: %s", player->type, error->text);
    return false;
}

/* Waits until the socket or `other` is ready, or the deadline, and handles what has arrived. */
static bool turn(struct player *player, uint64_t deadline, struct pollfd *other,
                 struct error *error) {
    struct client *client = &player->client;
    if (client->ended)
        return report_end(player, error);
    uint64_t now = clock_ms(), left = deadline > now ? deadline - now : 0;
    struct pollfd watched[] = {{client->fd, client_events(client), 0}, {.fd = -1}};
    if (other)
        watched[1] = *other;
    if (poll(watched, COUNT_OF(watched), left < INT_MAX ? (int)left : INT_MAX) < 0 &&
        errno != EINTR)
        return error_set(error, "cannot wait for the gateway: %s", strerror(errno));
    if (other)
        *other = watched[1];

    client_transfer(client);
    struct native_frame frame;
    enum client_result result;
    while ((result = client_take(client, &frame, error)) == CLIENT_FRAME)
        if (!handle(player, &frame, error))
            return false;
    return result == CLIENT_NO_FRAME;
}

static bool is_answered(const struct player *player) {
    return !player->awaiting;
}

static bool is_written(const struct player *player) {
    return !player->client.output && !player->client.failure;
}

static bool is_closed(const struct player *player) {
    return player->client.ended && !player->client.failure && !buffer_size(player->client.input);
}

static bool await(struct player *player, bool (*done)(const struct player *), const char *what,
                  struct error *error) {
    uint64_t timeout_ms = player->options->timeout_ms, deadline = clock_ms() + timeout_ms;
    while (!done(player)) {
        if (clock_ms() > deadline)
            return error_set(error, "timed out after %g s waiting for %s",
                             (double)timeout_ms / 1000, what);
        if (!turn(player, deadline + 1, NULL, error))
            return false;
    }
    return true;
}

bool player_connect(struct player *player, const struct player_options *options,
                    struct error *error) {
    *player = (struct player){.options = options, .answered_well = true};
    if (!client_connect(&player->client, &options->address, options->timeout_ms, error))
        return false;
    struct client *client = &player->client;
    client->deflate = options->deflate;
    if (options->tls &&
        !(client->tls = secure_connect(options->tls, client->fd, options->timeout_ms, error))) {
        client_close(client);
        return false;
    }
    return true;
}

void player_close(struct player *player) {
    client_close(&player->client);
}

bool player_send(struct player *player, struct player_message message, struct error *error) {
    player->type = message.type;
    player->awaiting = !player->options->notify;
    client_send(&player->client,
                (struct native_frame){player->awaiting ? NATIVE_REQUEST : 0, message.type,
                                      ++player->sequence, buffer_slice(message.body)});
    if (!player->awaiting)
        return await(player, is_written, "the gateway to read", error);
    char what[32];
    snprintf(what, sizeof what, "the response to 0x%04x", message.type);
    return await(player, is_answered, what, error);
}

bool player_await_input(struct player *player, int fd, struct error *error) {
    struct pollfd input = {fd, POLLIN, 0};
    /* A close after the last response is no loss if the input has ended too. */
    if (player->client.ended)
        poll(&input, 1, 0);
    while (!input.revents)
        if (!turn(player, CLOCK_NEVER, &input, error))
            return false;
    return true;
}

bool player_stay(struct player *player, uint64_t duration_ms, struct error *error) {
    for (uint64_t deadline = clock_ms() + duration_ms; clock_ms() < deadline;)
        if (!turn(player, deadline, NULL, error))
            return false;
    return true;
}

bool player_finish(struct player *player, struct error *error) {
    bool notify = player->options->notify;
    if (player->client.ended)
        return !notify || report_end(player, error);
    if (!await(player, is_written, "the gateway to read", error))
        return false;
    if (!notify)
        return true;
    client_half_close(&player->client);
    return await(player, is_closed, "the gateway to close the connection", error);
}
