#include "cli/bench_options.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/spelling.h"
#include "cli/operands.h"

const char BENCH_HELP[] =
    "Usage: moongate bench ADDRESS [OPTION]...\n"
    "\n"
    "Plays a fleet. Its devices connect and log in, and when all have done so they report. They\n"
    "check each reply, and answer the gateway's requests. The defaults suit the demo.\n"
    "\n"
    "Joining:\n"
    "  --devices N           how many (100)\n"
    "  --connect-rate N      connections begun a second; 0 for all at once (5000)\n"
    "  --storms N            leave and join again until they have joined N times (1)\n"
    "  --id PATTERN          their ids, with %d or the like of %06d for a number (sensor-%d)\n"
    "  --first N             the first device's number (1)\n"
    "  --secret TEXT         the secret of them all (demo)\n"
    "  --login-type TYPE     the type of the login, whose body is {id, secret} (0x0100)\n"
    "  --no-login            report without logging in\n"
    "Reporting:\n"
    "  --type TYPE           the type of a report (0x0110)\n"
    "  --body JSON           its body ({\"temp\":21.5}); several are taken in turn\n"
    "  --body-file FILE      the same: one JSON value, or one body a line\n"
    "  --interval SECONDS    between one device's reports, answered or not; 0 for none (1)\n"
    "  --burst N             reports that a device sends together each time (1)\n"
    "  --depth N             instead, each device keeps N reports under way\n"
    "  --expect JSON         what a reply must have: one for all bodies, or one for each\n"
    "  --expect-file FILE    the same from a file\n"
    "  --expect-echo         each reply must have its report's body\n"
    "  --any-order           replies may overtake each other\n"
    "Measuring:\n"
    "  --warm-up SECONDS     load that is left out of the result (0)\n"
    "  --duration SECONDS    how long they report after that (10)\n"
    "  --timeout SECONDS     for a join, a push, and the last replies (30)\n"
    "  --pid PID             also give this process's CPU time and memory; may be repeated\n"
    "  --json                print the result as JSON\n"
    "Bad links:\n"
    "  --slow-readers N, --slow-writers N   so many devices read or write slowly\n"
    "  --slow-rate BYTES     a second, for each of them (100)\n"
    "  --reconnect           come back after a close, with back-off or as a goaway asks\n"
    "  --drop-every SECONDS  reset each connection after about so long, and reconnect\n"
    "Pushes, through the HTTP API (--url, --token and --config are as for ctl):\n"
    "  --push NAME           call this command on the devices in turn\n"
    "  --push-body JSON      its arguments ({})\n"
    "  --push-rate N         calls a second; without it, each follows an answer\n"
    "  --callers N           calls under way at most (1, or 64 with --push-rate)\n"
    "  --broadcast           each call reaches all devices, and is timed until it has\n"
    "Transports (--ca, --server-name, --cert, --key and --psk are as for send):\n"
    "  --tls                 speak TLS\n"
    "  --resume              offer the ticket of the device's last connection\n"
    "  --groups LIST         for the key exchange, such as X25519:P-256\n"
    "  --websocket PATH      where {id} is the device's id; see also --subprotocol NAME\n"
    "  --udp                 one frame a datagram\n"
    "Other protocols, in whose form bodies and expected replies are then given:\n"
    "  --protocol NAME       native, mqtt, or frames as given in hex or text (native)\n"
    "  --topic TOPIC         mqtt: where reports go, at QoS 1 (report)\n"
    "  --subscribe FILTER    mqtt: for pushes; {id} is the device's id\n"
    "  --login FRAME         hex, text: the login, if any; in text {id} is the device's id\n"
    "  --login-file FILE     hex, text: a line for each device\n"
    "  --reply-size N, --login-reply-size N, --reply-end BYTES   hex, text: where a reply ends\n"
    "\n"
    "Ctrl-C ends it early, with the result so far. Exits with 1 if there was any error, and\n"
    "with 2 on bad usage.\n"
    "\n"
    "  moongate bench 127.0.0.1:9000\n";

enum kind { SWITCH, TEXT, COUNT, SECONDS, TYPE, PID, SAMPLE, SAMPLE_FILE };
enum { MILLION = 1000 * 1000, BILLION = 1000 * MILLION };

#define AT(field) offsetof(struct bench_options, field)

// clang-format off
static const struct option {
    const char *name;
    enum kind kind;
    size_t offset;
    uint64_t least, most;
    const char *protocols; /* that it is for, or NULL for all */
    const char *needs, *excludes; /* another option */
} OPTIONS[] = {
    {"--devices", COUNT, AT(plan.devices), 1, MILLION},
    {"--connect-rate", COUNT, AT(plan.connect_rate), 0, BILLION},
    {"--storms", COUNT, AT(plan.storms), 1, MILLION},
    {"--id", TEXT, AT(id)},
    {"--first", COUNT, AT(plan.ids.first), 0, INT64_MAX},
    {"--secret", TEXT, AT(plan.secret)},
    {"--login-type", TYPE, AT(plan.login_type), .protocols = "native"},
    {"--no-login", SWITCH, AT(no_login), .protocols = "native"},
    {"--type", TYPE, AT(plan.report_type), .protocols = "native"},
    {"--body", SAMPLE, AT(bodies)},
    {"--body-file", SAMPLE_FILE, AT(bodies)},
    {"--interval", SECONDS, AT(plan.interval_ms), .excludes = "--depth"},
    {"--burst", COUNT, AT(plan.burst), 1, UINT16_MAX, .excludes = "--depth"},
    {"--depth", COUNT, AT(plan.depth), 1, UINT16_MAX},
    {"--expect", SAMPLE, AT(expected), .protocols = "native, hex, text", .excludes = "--expect-echo"},
    {"--expect-file", SAMPLE_FILE, AT(expected), .protocols = "native, hex, text",
     .excludes = "--expect-echo"},
    {"--expect-echo", SWITCH, AT(echo), .protocols = "native, hex, text"},
    {"--any-order", SWITCH, AT(plan.any_order), .protocols = "native, mqtt"},
    {"--warm-up", SECONDS, AT(plan.warm_up_ms)},
    {"--duration", SECONDS, AT(plan.duration_ms)},
    {"--timeout", SECONDS, AT(plan.timeout_ms), 1},
    {"--pid", PID, AT(plan), 1, INT32_MAX},
    {"--json", SWITCH, AT(json)},
    {"--slow-readers", COUNT, AT(plan.slow_readers), 0, MILLION, .excludes = "--udp"},
    {"--slow-writers", COUNT, AT(plan.slow_writers), 0, MILLION, .excludes = "--udp"},
    {"--slow-rate", COUNT, AT(plan.slow_rate), 1, BILLION},
    {"--reconnect", SWITCH, AT(plan.reconnect)},
    {"--drop-every", SECONDS, AT(plan.drop_every_ms), 1},
    {"--push", TEXT, AT(plan.pushes.command), .protocols = "native, mqtt"},
    {"--push-body", TEXT, AT(plan.pushes.body), .needs = "--push"},
    {"--push-rate", COUNT, AT(plan.pushes.rate), 1, MILLION, .needs = "--push"},
    {"--callers", COUNT, AT(plan.pushes.callers), 1, 10000, .needs = "--push",
     .excludes = "--broadcast"},
    {"--broadcast", SWITCH, AT(plan.pushes.broadcast), .needs = "--push"},
    {"--url", TEXT, AT(api.url), .needs = "--push"},
    {"--token", TEXT, AT(api.token), .needs = "--push"},
    {"--config", TEXT, AT(api.config), .needs = "--push"},
    {"--tls", SWITCH, AT(tls)},
    {"--ca", TEXT, AT(secure.ca)},
    {"--server-name", TEXT, AT(secure.server_name)},
    {"--cert", TEXT, AT(secure.certificate)},
    {"--key", TEXT, AT(secure.key)},
    {"--psk", TEXT, AT(secure.psk)},
    {"--groups", TEXT, AT(secure.groups)},
    {"--resume", SWITCH, AT(plan.resume)},
    {"--websocket", TEXT, AT(plan.path), .excludes = "--udp"},
    {"--subprotocol", TEXT, AT(plan.subprotocol), .needs = "--websocket"},
    {"--udp", SWITCH, AT(udp), .protocols = "native, hex, text"},
    {"--protocol", TEXT, AT(protocol)},
    {"--topic", TEXT, AT(plan.topic), .protocols = "mqtt"},
    {"--subscribe", TEXT, AT(plan.filter), .protocols = "mqtt"},
    {"--login", SAMPLE, AT(logins), .protocols = "hex, text"},
    {"--login-file", SAMPLE_FILE, AT(logins), .protocols = "hex, text"},
    {"--reply-size", COUNT, AT(plan.reply_size), 1, MILLION, "hex, text", .excludes = "--reply-end"},
    {"--login-reply-size", COUNT, AT(plan.login_reply_size), 1, MILLION, "hex, text"},
    {"--reply-end", TEXT, AT(reply_end), .protocols = "hex, text"},
    {"--help", SWITCH, AT(help)},
    {"-h", SWITCH, AT(help)},
};
// clang-format on

static const struct option *find(struct slice name) {
    for (size_t i = 0; i < COUNT_OF(OPTIONS); i++)
        if (slice_is(name, OPTIONS[i].name))
            return &OPTIONS[i];
    return NULL;
}

static bool complain_of_unknown(const char *word, struct error *error) {
    struct spelling spelling = {word};
    for (size_t i = 0; i < COUNT_OF(OPTIONS); i++)
        spelling_offer(&spelling, OPTIONS[i].name);
    return spelling.nearest
               ? error_set(error, "unknown option %s (did you mean %s?)", word, spelling.nearest)
               : error_set(error, "unknown option %s", word);
}

static bool parse_count(uint64_t *count, const struct option *option, const char *text,
                        struct error *error) {
    char *end;
    *count = strtoull(text, &end, 10);
    return (isdigit((unsigned char)*text) && !*end && *count >= option->least &&
            *count <= option->most) ||
           error_set(error, "%s needs a whole number from %" PRIu64 " to %" PRIu64 ", not \"%s\"",
                     option->name, option->least, option->most, text);
}

static bool add_pid(struct plan *plan, const struct option *option, const char *text,
                    struct error *error) {
    uint64_t pid;
    if (plan->pid_count == PLAN_PID_LIMIT)
        return error_set(error, "--pid may be given %d times at most", PLAN_PID_LIMIT);
    if (!parse_count(&pid, option, text, error))
        return false;
    plan->pids[plan->pid_count++] = (pid_t)pid;
    return true;
}

static bool take_value(void *field, const struct option *option, const char *text,
                       struct error *error) {
    switch (option->kind) {
    case SWITCH:
        *(bool *)field = true;
        return !text || error_set(error, "%s takes no value", option->name);
    case TEXT:
        *(const char **)field = text;
        return true;
    case COUNT:
        return parse_count(field, option, text, error);
    case SECONDS:
        return operand_seconds(field, option->name, text, error) &&
               (*(uint64_t *)field >= option->least ||
                error_set(error, "%s must be more than 0", option->name));
    case TYPE:
        return operand_type(field, slice_text(text), error);
    case PID:
        return add_pid(field, option, text, error);
    default:
        sample_sources_add(field,
                           (struct sample_source){option->name, text, option->kind == SAMPLE_FILE});
        return true;
    }
}

/* Takes one option with its value, or the address, off `*words`, which ends with NULL. */
static bool parse_next(struct bench_options *options, char ***words, bool *given,
                       struct error *error) {
    const char *word = *(*words)++;
    if (word[0] != '-') {
        if (options->plan.host)
            return error_set(error, "\"%s\" is one argument too many", word);
        options->plan.host = word;
        return true;
    }
    size_t size = strcspn(word, "=");
    const struct option *option = find(slice_of(word, size));
    if (!option)
        return complain_of_unknown(word, error);
    const char *value = word[size] ? word + size + 1 : NULL;
    if (!value && option->kind != SWITCH && !(value = *(*words)++))
        return error_set(error, "%s needs a value", word);
    given[option - OPTIONS] = true;
    return take_value((char *)options + option->offset, option, value, error);
}

static bool is_given(const bool *given, const char *name) {
    return given[find(slice_text(name)) - OPTIONS];
}

/* An option that would do nothing is a mistake, and the figures would hide it. */
static bool check_company(const struct option *option, const bool *given, const char *protocol,
                          struct error *error) {
    if (option->protocols && !strstr(option->protocols, protocol))
        return error_set(error, "%s is only for --protocol %s", option->name, option->protocols);
    if (option->needs && !is_given(given, option->needs))
        return error_set(error, "%s needs %s", option->name, option->needs);
    if (option->excludes && is_given(given, option->excludes))
        return error_set(error, "give %s or %s, not both", option->name, option->excludes);
    return true;
}

bool bench_options_parse(struct bench_options *options, int argc, char **argv,
                         struct error *error) {
    *options = (struct bench_options){
        .plan = {.devices = 100,
                 .connect_rate = 5000,
                 .storms = 1,
                 .ids.first = 1,
                 .secret = "demo",
                 .login_type = 0x0100,
                 .report_type = 0x0110,
                 .topic = "report",
                 .interval_ms = 1000,
                 .burst = 1,
                 .slow_rate = 100,
                 .pushes.body = "{}",
                 .duration_ms = 10000,
                 .timeout_ms = 30000},
        .id = "sensor-%d",
        .protocol = "native",
    };
    bool given[COUNT_OF(OPTIONS)] = {0};
    for (char **words = argv + 1; words < argv + argc && !options->help;)
        if (!parse_next(options, &words, given, error))
            return false;
    if (options->help)
        return true;
    for (size_t i = 0; i < COUNT_OF(OPTIONS); i++)
        if (given[i] && !check_company(&OPTIONS[i], given, options->protocol, error))
            return false;
    return options->plan.host ||
           error_set(error, "give the gateway's address, such as 127.0.0.1:9000");
}

void bench_options_release(struct bench_options *options) {
    free(options->bodies.items);
    free(options->expected.items);
    free(options->logins.items);
}
