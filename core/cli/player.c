#include "cli/player.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "cli/arguments.h"
#include "config/tls.h"
#include "sim/client.h"
#include "wire/deflate.h"
#include "wire/json.h"
#include "wire/native.h"
#include "wire/pack.h"

enum { READ_SIZE = 16 << 10 };

/* A function here that returns false has ended the conversation. */
struct player {
    const struct player_plan *plan;
    struct client client;
    uint32_t sequence;
    uint16_t type;              /* of the latest frame that was sent */
    bool awaiting, was_refused; /* whether its response is still due, or was an error */
    bool half_closed;
    int status;
    struct buffer *lines; /* standard input that has been read, but not yet sent */
    size_t line_number;
};

static void complain(const struct error *error) {
    fprintf(stderr, "moongate send: %s\n", error->text);
}

bool player_read_body(struct player_message *message, struct slice json, struct error *error) {
    return json_to_msgpack(&message->body, json, error) ||
           error_set(error, "the body of 0x%04x: %s", message->type, error->text);
}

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

static void queue_frame(struct player *player, struct native_frame frame) {
    if (player->half_closed || player->client.failure)
        return;
    struct buffer *deflated = NULL;
    if (player->plan->deflate && frame.body.size) {
        deflate_write(&deflated, frame.body);
        frame.body = buffer_slice(deflated);
        frame.flags |= NATIVE_DEFLATE;
    }
    native_append(&player->client.output, &frame);
    buffer_release(&deflated);
}

/* If a type has several replies, the last one counts. */
static const struct player_message *find_reply(struct player_messages replies, uint16_t type) {
    for (size_t i = replies.count; i--;)
        if (replies.items[i].type == type)
            return &replies.items[i];
    return NULL;
}

static void answer(struct player *player, struct native_frame frame) {
    const struct player_message *reply = find_reply(player->plan->replies, frame.type);
    struct buffer *refusal = NULL;
    frame.flags = NATIVE_RESPONSE;
    if (reply) {
        frame.body = buffer_slice(reply->body);
    } else if (frame.type != NATIVE_PING) {
        pack_map(&refusal, 2);
        pack_text(pack_key(&refusal, "code"), "unknown_type");
        pack_text(pack_key(&refusal, "message"), "the device has no reply for this type");
        frame.flags |= NATIVE_ERROR;
        frame.body = buffer_slice(refusal);
    }
    queue_frame(player, frame);
    buffer_release(&refusal);
}

static bool handle(struct player *player, const struct native_frame *frame, struct error *error) {
    if (frame->flags & NATIVE_RESPONSE) {
        if (!player->awaiting || frame->sequence != player->sequence || frame->type != player->type)
            return error_set(error, "a response of type 0x%04x with sequence %u matches no request",
                             frame->type, frame->sequence);
        player->awaiting = false;
        player->was_refused = frame->flags & NATIVE_ERROR;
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
        error_set(error, "no response to 0x%04x: %s. The gateway's log has the reason%s",
                  player->type, error->text,
                  client->tls ? "" : "; a listener with tls needs --tls or --ca");
    return false;
}

static bool handle_input(struct player *player, struct error *error) {
    static const char *const FAULTS[] = {
        [NATIVE_BAD_MAGIC] = "it does not start with \"MG\"; is this a native listener?",
        [NATIVE_BAD_VERSION] = "its version is not 1",
        [NATIVE_BAD_FLAGS] = "its flags are not valid",
        [NATIVE_TOO_SHORT] = "it is too short for its sequence",
        [NATIVE_TOO_LARGE] = "it is larger than 128 MiB",
    };
    struct buffer *input = player->client.input;
    struct slice rest = buffer_slice(input);
    struct native_frame frame;
    bool alive = true;
    for (enum native_result result;
         alive && (result = native_take(&rest, TAPE_INPUT_LIMIT, &frame)) != NATIVE_PARTIAL;) {
        input->start = input->end - rest.size;
        struct buffer *inflated = NULL;
        const char *fault = FAULTS[result];
        if (!fault && frame.flags & NATIVE_DEFLATE) {
            fault = deflate_read(&inflated, frame.body, TAPE_INPUT_LIMIT);
            frame.body = buffer_slice(inflated);
            frame.flags ^= NATIVE_DEFLATE;
        }
        alive = fault ? error_set(error, "a bad frame arrived: %s", fault)
                      : handle(player, &frame, error);
        buffer_release(&inflated);
    }
    return alive;
}

static int poll_until(struct pollfd *watched, size_t count, uint64_t deadline) {
    uint64_t now = clock_ms(), left = deadline > now ? deadline - now : 0;
    return poll(watched, count, left < INT_MAX ? (int)left : INT_MAX);
}

/* Waits for the socket, `other` or the deadline. Then it writes, and handles what has arrived. */
static bool exchange(struct player *player, uint64_t deadline, struct pollfd *other,
                     struct error *error) {
    struct client *client = &player->client;
    if (client->ended)
        return report_end(player, error);
    struct pollfd watched[] = {{client->fd, client_events(client), 0}, {.fd = -1}};
    if (other)
        watched[1] = *other;
    if (poll_until(watched, COUNT_OF(watched), deadline) < 0 && errno != EINTR)
        return error_set(error, "cannot wait for the gateway: %s", strerror(errno));
    if (other)
        *other = watched[1];
    client_write(client);
    client_read(client);
    return handle_input(player, error);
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
    uint64_t timeout_ms = player->plan->timeout_ms, deadline = clock_ms() + timeout_ms;
    while (!done(player)) {
        if (clock_ms() > deadline)
            return error_set(error, "timed out after %g s waiting for %s",
                             (double)timeout_ms / 1000, what);
        if (!exchange(player, deadline + 1, NULL, error))
            return false;
    }
    return true;
}

static bool connect_socket(struct client *client, const struct player_plan *plan,
                           struct error *error) {
    int failure = client_begin(client, (struct client_route){&plan->address});
    if (!failure) {
        int ready =
            poll_until(&(struct pollfd){client->fd, POLLOUT, 0}, 1, clock_ms() + plan->timeout_ms);
        failure = ready > 0 ? client_connect_result(client) : ready ? errno : ETIMEDOUT;
        if (failure)
            client_close(client);
    }
    return !failure || error_set(error, "cannot connect to %s: %s. Is the gateway running?",
                                 address_format(&plan->address).text, strerror(failure));
}

static bool start_tls(struct client *client, const struct player_plan *plan, struct error *error) {
    uint64_t deadline = clock_ms() + plan->timeout_ms;
    SSL *tls = client->tls = secure_begin(plan->tls, client->fd, NULL);
    const char *fault = tls ? NULL : tls_take_error();
    while (!fault && !(fault = secure_step(tls)) && !SSL_is_init_finished(tls))
        if (!poll_until(&(struct pollfd){client->fd, SSL_want_write(tls) ? POLLOUT : POLLIN, 0}, 1,
                        deadline))
            fault = "it timed out";
    return !fault || error_set(error, "the TLS handshake failed: %s", fault);
}

/* Sends a request and waits for its response, or sends a notification. */
static bool send_message(struct player *player, struct player_message message,
                         struct error *error) {
    player->type = message.type;
    player->awaiting = !player->plan->notify;
    queue_frame(player, (struct native_frame){player->awaiting ? NATIVE_REQUEST : 0, message.type,
                                              ++player->sequence, buffer_slice(message.body)});
    if (!player->awaiting)
        return await(player, is_written, "the gateway to read", error);
    char what[32];
    snprintf(what, sizeof what, "the response to 0x%04x", message.type);
    if (!await(player, is_answered, what, error))
        return false;
    if (player->was_refused) {
        fprintf(stderr, "moongate send: %s is an error; the gateway's log has the cause\n", what);
        player->status = EXIT_FAILURE;
    }
    return true;
}

/* Takes the run of white space, or of anything else, off the front of `text`. */
static struct slice take_run(struct slice *text, bool of_space) {
    struct slice run = slice_of(text->bytes, 0);
    while (run.size < text->size && (bool)isspace(run.bytes[run.size]) == of_space)
        run.size++;
    *text = slice_skip(*text, run.size);
    return run;
}

static bool send_line(struct player *player, struct slice line, struct error *error) {
    if (++player->line_number == 1)
        line = slice_skip_bom(line);
    take_run(&line, true);
    struct slice type = take_run(&line, false);
    take_run(&line, true);
    if (!type.size)
        return true;
    struct player_message message = {0};
    if (!arguments_read_type(&message.type, type, error) ||
        (line.size && !player_read_body(&message, line, error))) {
        error_set(error, "line %zu: %s", player->line_number, error->text);
        complain(error);
        /* Somebody who is typing can try again. */
        if (!isatty(STDIN_FILENO))
            player->status = EXIT_USAGE;
        return true;
    }
    bool alive = send_message(player, message, error);
    buffer_release(&message.body);
    return alive;
}

/* Sends each complete line. Only the last `fresh` bytes of the input can hold a newline. */
static bool send_lines(struct player *player, size_t fresh, struct error *error) {
    while (player->status != EXIT_USAGE) {
        struct slice text = buffer_slice(player->lines);
        const uint8_t *end = memchr(text.bytes + text.size - fresh, '\n', fresh);
        if (!end)
            return text.size <= TAPE_INPUT_LIMIT ||
                   error_set(error, "line %zu is longer than 128 MiB", player->line_number + 1);
        struct slice line = slice_of(text.bytes, (size_t)(end - text.bytes));
        player->lines->start += line.size + 1;
        fresh = buffer_size(player->lines);
        if (!send_line(player, line, error))
            return false;
    }
    return true;
}

static bool send_standard_input(struct player *player, struct error *error) {
    while (player->status != EXIT_USAGE) {
        struct pollfd input = {STDIN_FILENO, POLLIN, 0};
        /* A close after the last response is no loss if the input has ended too. */
        if (player->client.ended)
            poll(&input, 1, 0);
        while (!input.revents)
            if (!exchange(player, CLOCK_NEVER, &input, error))
                return false;
        ssize_t size = read(STDIN_FILENO, buffer_reserve(&player->lines, READ_SIZE), READ_SIZE);
        if (size == 0)
            return send_line(player, buffer_slice(player->lines), error);
        if (size < 0 && errno == EAGAIN)
            continue;
        if (size < 0)
            return error_set(error, "cannot read standard input: %s", strerror(errno));
        player->lines->end += (size_t)size;
        if (!send_lines(player, (size_t)size, error))
            return false;
    }
    return true;
}

/* Writes what is left. After notifications it half-closes, and waits for the gateway's close, which
 * is the only sign that they have all been read. */
static bool finish(struct player *player, struct error *error) {
    struct client *client = &player->client;
    if (client->ended)
        return !player->plan->notify || report_end(player, error);
    if (!await(player, is_written, "the gateway to read", error))
        return false;
    if (!player->plan->notify)
        return true;
    player->half_closed = true;
    if (client->tls)
        SSL_shutdown(client->tls);
    if (shutdown(client->fd, SHUT_WR) && !client->failure)
        client->failure = errno;
    return await(player, is_closed, "the gateway to close the connection", error);
}

static bool converse(struct player *player, struct error *error) {
    const struct player_plan *plan = player->plan;
    bool alive = !plan->tls || start_tls(&player->client, plan, error);
    for (size_t i = 0; alive && i < plan->messages.count; i++)
        alive = send_message(player, plan->messages.items[i], error);
    if (alive && !plan->messages.count)
        alive = send_standard_input(player, error);
    uint64_t deadline = clock_ms() + (player->status == EXIT_USAGE ? 0 : plan->wait_ms);
    while (alive && clock_ms() < deadline)
        alive = exchange(player, deadline, NULL, error);
    return alive && finish(player, error);
}

int player_run(const struct player_plan *plan) {
    struct player player = {plan, .status = EXIT_SUCCESS};
    struct error error;
    bool played = connect_socket(&player.client, plan, &error);
    if (played) {
        played = converse(&player, &error);
        client_close(&player.client);
        buffer_release(&player.lines);
    }
    if (!played)
        complain(&error);
    return played || player.status ? player.status : EXIT_FAILURE;
}
