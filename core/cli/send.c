/* `moongate send`: plays one native device, with JSON in and JSON out. */
#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "cli/commands.h"
#include "cli/operands.h"
#include "sim/player.h"
#include "wire/json.h"
#include "wire/tape.h"

static const char HELP[] =
    "Usage: moongate send ADDRESS [TYPE JSON]... [TYPE] [OPTION]...\n"
    "\n"
    "Plays one native device. Sends each request in turn on one connection, and prints each\n"
    "frame that arrives as a line of JSON. TYPE is decimal or 0x hex, and only the last may\n"
    "go without a body. With no TYPE, reads lines of \"TYPE [JSON]\" from standard input.\n"
    "\n"
    "  --reply TYPE=JSON  answer the gateway's requests of this type; may be repeated.\n"
    "                     Pings are echoed, and other types get the error unknown_type\n"
    "  --notify           send notifications, then wait for the gateway to close\n"
    "  --deflate          compress the bodies\n"
    "  --timeout SECONDS  how long to wait for the connection and each response (10)\n"
    "  --wait SECONDS     stay connected afterwards, and print what arrives\n"
    "  --tls              speak TLS, as each of the next five also does\n"
    "  --ca FILE          trust these certificates in place of the system's\n"
    "  --server-name NAME the name in the gateway's certificate (the host of ADDRESS)\n"
    "  --cert FILE        present this client certificate\n"
    "  --key FILE         its private key, if that is in another file\n"
    "  --psk ID:HEX       present this pre-shared key\n"
    "  --help             show this text\n"
    "\n"
    "Exits with 1 after an error response (later requests are still sent), a time-out or a\n"
    "lost connection, and with 2 on bad usage.\n"
    "\n"
    "  moongate send 127.0.0.1:9000 0x0100 '{\"id\":\"sensor-1\",\"secret\":\"demo\"}'\n";

enum { DEFAULT_TIMEOUT_MS = 10000, READ_SIZE = 16 << 10 };

struct plan {
    struct player_options options;
    const char *address;
    struct player_message *messages;
    size_t message_count;
    uint64_t wait_ms;
    struct secure_options secure;
    struct host_port host;
    bool tls, help;
};

struct session {
    struct player player;
    int status;
    struct buffer *input; /* what has been read of standard input and not yet played */
    size_t line_number;
};

static void complain(const struct error *error) {
    fprintf(stderr, "moongate send: %s\n", error->text);
}

static bool parse_body(struct player_message *message, struct slice json, struct error *error) {
    return json_to_msgpack(&message->body, json, error) ||
           error_set(error, "the body of 0x%04x: %s", message->type, error->text);
}

static bool parse_reply(struct player_options *options, const char *text, struct error *error) {
    const char *equals = strchr(text, '=');
    if (!equals)
        return error_set(error, "--reply needs TYPE=JSON, not \"%s\"", text);
    struct player_message *reply = &options->replies[options->reply_count++];
    return (operand_type(&reply->type, slice_of(text, (size_t)(equals - text)), error) &&
            parse_body(reply, slice_text(equals + 1), error)) ||
           error_set(error, "--reply: %s", error->text);
}

/* The address comes first, and then types and bodies take turns. */
static bool parse_operand(struct plan *plan, const char *text, struct error *error) {
    if (!plan->address) {
        plan->address = text;
        return true;
    }
    if (plan->message_count && !plan->messages[plan->message_count - 1].body)
        return parse_body(&plan->messages[plan->message_count - 1], slice_text(text), error);
    return operand_type(&plan->messages[plan->message_count++].type, slice_text(text), error);
}

/* False if it is not an option for TLS. */
static bool parse_tls_option(struct plan *plan, int option) {
    struct secure_options *it = &plan->secure;
    const char **field = option == 'A'   ? &it->ca
                         : option == 'N' ? &it->server_name
                         : option == 'C' ? &it->certificate
                         : option == 'K' ? &it->key
                         : option == 'P' ? &it->psk
                                         : NULL;
    if (field)
        *field = optarg;
    plan->tls |= field || option == 'T';
    return field || option == 'T';
}

static bool prepare_tls(struct plan *plan, struct error *error) {
    plan->options.tls = operand_tls(&plan->secure, &plan->host, plan->address, error);
    return plan->options.tls;
}

static bool parse_next(struct plan *plan, int argc, char **argv, struct error *error) {
    static const struct option OPTIONS[] = {
        {"reply", required_argument, NULL, 'r'},
        {"notify", no_argument, NULL, 'n'},
        {"deflate", no_argument, NULL, 'd'},
        {"timeout", required_argument, NULL, 't'},
        {"wait", required_argument, NULL, 'w'},
        {"tls", no_argument, NULL, 'T'},
        {"ca", required_argument, NULL, 'A'},
        {"server-name", required_argument, NULL, 'N'},
        {"cert", required_argument, NULL, 'C'},
        {"key", required_argument, NULL, 'K'},
        {"psk", required_argument, NULL, 'P'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    const char *word = argv[optind];
    if (word[0] != '-' || !word[1] || isdigit((unsigned char)word[1])) /* -5 is a body */
        return parse_operand(plan, argv[optind++], error);
    int option = getopt_long(argc, argv, "+:h", OPTIONS, NULL);
    switch (option) {
    case 'r':
        return parse_reply(&plan->options, optarg, error);
    case 'n':
        return plan->options.notify = true;
    case 'd':
        return plan->options.deflate = true;
    case 't':
        return operand_seconds(&plan->options.timeout_ms, "--timeout", optarg, error) &&
               (plan->options.timeout_ms || error_set(error, "--timeout must be more than 0"));
    case 'w':
        return operand_seconds(&plan->wait_ms, "--wait", optarg, error);
    case 'h':
        return plan->help = true;
    case ':':
        return error_set(error, "%s needs a value", word);
    case -1: /* after "--" */
        while (optind < argc)
            if (!parse_operand(plan, argv[optind++], error))
                return false;
        return true;
    default:
        return parse_tls_option(plan, option) || error_set(error, "unknown option %s", word);
    }
}

static bool parse_arguments(struct plan *plan, int argc, char **argv, struct error *error) {
    for (optind = 1; optind < argc && !plan->help;)
        if (!parse_next(plan, argc, argv, error))
            return false;
    if (plan->help)
        return true;
    if (!plan->address)
        return error_set(error, "give the gateway's address, such as 127.0.0.1:9000");
    return address_parse(&plan->options.address, plan->address, error) &&
           (!plan->tls || prepare_tls(plan, error));
}

static bool play_message(struct session *session, struct player_message message,
                         struct error *error) {
    if (!player_send(&session->player, message, error))
        return false;
    if (!session->player.answered_well) {
        error_set(error, "the response to 0x%04x is an error", message.type);
        complain(error);
        session->status = EXIT_FAILURE;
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

static bool play_line(struct session *session, struct slice line, struct error *error) {
    if (++session->line_number == 1)
        line = slice_skip_bom(line);
    take_run(&line, true);
    struct slice type = take_run(&line, false);
    take_run(&line, true);
    if (!type.size)
        return true;
    struct player_message message = {0};
    if (!operand_type(&message.type, type, error) ||
        (line.size && !parse_body(&message, line, error))) {
        error_set(error, "line %zu: %s", session->line_number, error->text);
        complain(error);
        /* Somebody who is typing can try again. */
        if (!isatty(STDIN_FILENO))
            session->status = EXIT_USAGE;
        return true;
    }
    bool alive = play_message(session, message, error);
    buffer_release(&message.body);
    return alive;
}

/* Plays the whole lines of the input, of which only the last `fresh` bytes can hold a newline. */
static bool play_lines(struct session *session, size_t fresh, struct error *error) {
    while (session->status != EXIT_USAGE) {
        struct slice text = buffer_slice(session->input);
        const uint8_t *end = memchr(text.bytes + text.size - fresh, '\n', fresh);
        if (!end)
            return text.size <= TAPE_INPUT_LIMIT ||
                   error_set(error, "line %zu is longer than 128 MiB", session->line_number + 1);
        struct slice line = slice_of(text.bytes, (size_t)(end - text.bytes));
        session->input->start += line.size + 1;
        fresh = buffer_size(session->input);
        if (!play_line(session, line, error))
            return false;
    }
    return true;
}

static bool play_input(struct session *session, struct error *error) {
    while (session->status != EXIT_USAGE) {
        if (!player_await_input(&session->player, STDIN_FILENO, error))
            return false;
        ssize_t size = read(STDIN_FILENO, buffer_reserve(&session->input, READ_SIZE), READ_SIZE);
        if (size == 0)
            return play_line(session, buffer_slice(session->input), error);
        if (size < 0 && errno == EAGAIN)
            continue;
        if (size < 0)
            return error_set(error, "cannot read standard input: %s", strerror(errno));
        session->input->end += (size_t)size;
        if (!play_lines(session, (size_t)size, error))
            return false;
    }
    return true;
}

static bool play_plan(struct session *session, const struct plan *plan, struct error *error) {
    for (size_t i = 0; i < plan->message_count; i++)
        if (!play_message(session, plan->messages[i], error))
            return false;
    if (!plan->message_count && !play_input(session, error))
        return false;
    uint64_t wait_ms = session->status == EXIT_USAGE ? 0 : plan->wait_ms;
    return player_stay(&session->player, wait_ms, error) && player_finish(&session->player, error);
}

static int play(const struct plan *plan) {
    struct session session = {.status = EXIT_SUCCESS};
    struct error error;
    bool played = player_connect(&session.player, &plan->options, &error);
    if (played) {
        played = play_plan(&session, plan, &error);
        player_close(&session.player);
        buffer_release(&session.input);
    }
    if (!played)
        complain(&error);
    return played || session.status ? session.status : EXIT_FAILURE;
}

static void free_messages(struct player_message *messages, size_t count) {
    for (size_t i = 0; i < count; i++)
        buffer_release(&messages[i].body);
    free(messages);
}

int command_send(int argc, char **argv) {
    struct plan plan = {
        .options.timeout_ms = DEFAULT_TIMEOUT_MS,
        .options.replies = memory_new((size_t)argc, sizeof *plan.options.replies),
        .messages = memory_new((size_t)argc, sizeof *plan.messages),
    };
    struct error error;
    int status = EXIT_SUCCESS;
    if (!parse_arguments(&plan, argc, argv, &error)) {
        complain(&error);
        fputs("Try: moongate send --help\n", stderr);
        status = EXIT_USAGE;
    } else if (plan.help) {
        fputs(HELP, stdout);
    } else {
        status = play(&plan);
    }
    SSL_CTX_free(plan.options.tls);
    free_messages(plan.messages, plan.message_count);
    free_messages(plan.options.replies, plan.options.reply_count);
    return status;
}
