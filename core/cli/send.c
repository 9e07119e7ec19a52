/* `moongate send`: plays one native device, with JSON in and JSON out. */
#include <stdlib.h>

#include "base/memory.h"
#include "cli/commands.h"
#include "cli/player.h"

static const char HELP[] =
    "Usage: moongate send ADDRESS [TYPE JSON]... [TYPE] [OPTION]...\n"
    "\n"
    "Plays one device of the native protocol. It sends each request in turn, and prints each\n"
    "frame that arrives as a line of JSON. TYPE is decimal or 0x hex, and only the last may\n"
    "lack a body. With no TYPE, it reads lines of \"TYPE [JSON]\" from standard input.\n"
    "\n"
    "  --reply TYPE=JSON  answer the gateway's requests of this type; may be repeated.\n"
    "                     Pings are echoed, and other types get the error unknown_type\n"
    "  --notify           send notifications, then wait for the gateway to close\n"
    "  --deflate          compress the bodies\n"
    "  --timeout SECONDS  how long to wait for the connection and each response (10)\n"
    "  --wait SECONDS     stay connected afterwards, and print what arrives\n"
    "  --tls              speak TLS, which the options below also turn on\n"
    "  --ca FILE          trust these certificates in place of the system's\n"
    "  --server-name NAME the name in the gateway's certificate (the host of ADDRESS)\n"
    "  --cert FILE        present this client certificate\n"
    "  --key FILE         its private key, if that is in another file\n"
    "  --psk ID:HEX       present this pre-shared key\n"
    "\n"
    "Exits with 1 after an error response (later requests are still sent), a time-out or a\n"
    "lost connection, and with 2 on bad usage.\n"
    "\n"
    "  moongate send 127.0.0.1:9000 0x0100 '{\"id\":\"sensor-1\",\"secret\":\"demo\"}'\n";

enum { DEFAULT_TIMEOUT_MS = 10000 };

struct send_options {
    struct player_plan plan;
    struct target target;
};

static bool add_reply(void *field, const struct flag *flag, const char *text, struct error *error) {
    struct player_messages *replies = field;
    const char *equals = strchr(text, '=');
    if (!equals)
        return error_set(error, "%s needs TYPE=JSON, not \"%s\"", flag->name, text);
    struct player_message *reply = &replies->items[replies->count++];
    return (arguments_read_type(&reply->type, slice_of(text, (size_t)(equals - text)), error) &&
            player_read_body(reply, slice_text(equals + 1), error)) ||
           error_set(error, "%s: %s", flag->name, error->text);
}

/* The address comes first, and then types and bodies alternate. */
static bool add_operand(void *values, const char *word, struct error *error) {
    struct send_options *options = values;
    struct player_messages *messages = &options->plan.messages;
    if (!options->target.address) {
        options->target.address = word;
        return true;
    }
    if (messages->count && !messages->items[messages->count - 1].body)
        return player_read_body(&messages->items[messages->count - 1], slice_text(word), error);
    return arguments_read_type(&messages->items[messages->count++].type, slice_text(word), error);
}

#define AT(field) offsetof(struct send_options, field)

static const struct flag FLAGS[] = {
    {"--reply", FLAG_CUSTOM, AT(plan.replies), .read = add_reply},
    {"--notify", FLAG_SWITCH, AT(plan.notify)},
    {"--deflate", FLAG_SWITCH, AT(plan.deflate)},
    {"--timeout", FLAG_SECONDS, AT(plan.timeout_ms), 1},
    {"--wait", FLAG_SECONDS, AT(plan.wait_ms)},
    TARGET_FLAGS(AT),
    {0},
};

static void free_messages(struct player_messages messages) {
    for (size_t i = 0; i < messages.count; i++)
        buffer_release(&messages.items[i].body);
    free(messages.items);
}

int command_send(int argc, char **argv) {
    struct send_options options = {.plan.timeout_ms = DEFAULT_TIMEOUT_MS};
    struct player_plan *plan = &options.plan;
    plan->messages.items = memory_new((size_t)argc, sizeof(struct player_message));
    plan->replies.items = memory_new((size_t)argc, sizeof(struct player_message));
    struct command_line line = {FLAGS, &options, add_operand};
    arguments_parse(&line, argv);
    struct error error;
    int status = EXIT_SUCCESS;
    if (line.wants_help)
        fputs(HELP, stdout);
    else if (target_resolve(&options.target, &plan->address, &plan->tls, &error))
        status = player_run(plan);
    else
        arguments_refuse(argv, &error);
    SSL_CTX_free(plan->tls);
    free_messages(plan->messages);
    free_messages(plan->replies);
    return status;
}
