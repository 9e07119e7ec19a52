#include "cli/bench_options.h"

#include <stdio.h>

#include "base/memory.h"

static const char HELP[] =
    "Usage: moongate bench ADDRESS [OPTION]...\n"
    "\n"
    "Plays a fleet. Its devices connect and log in, and when all have done so they report. They\n"
    "check each reply, and answer the gateway's requests. The defaults, in brackets, suit the "
    "demo.\n"
    "\n"
    "Joining:\n"
    "  --devices N           how many devices to play (100)\n"
    "  --connect-rate N      how many start to connect in a second; 0 for all at once (5000)\n"
    "  --storms N            leave and join again, until the fleet has joined N times (1)\n"
    "  --id PATTERN          the devices' ids, in which %d or %06d is the number (sensor-%d)\n"
    "  --first N             the first device's number (1)\n"
    "  --secret TEXT         the secret that every device presents (demo)\n"
    "  --login-type TYPE     the type of the login, whose body is {id, secret} (0x0100)\n"
    "  --no-login            report without logging in\n"
    "Reporting:\n"
    "  --type TYPE           the type of a report (0x0110)\n"
    "  --body JSON           a report's body; if repeated, they are sent in turn "
    "({\"temp\":21.5})\n"
    "  --body-file FILE      one JSON value, or one body on each line, up to 64 MiB\n"
    "  --interval SECONDS    the time between a device's reports, answered or not; 0 for none (1)\n"
    "  --burst N             how many reports a device sends each time (1)\n"
    "  --depth N             in place of --interval, keep N reports of each device under way\n"
    "  --expect JSON         what a reply must contain; give one for all bodies, or one for each\n"
    "  --expect-file FILE    read those values from a file\n"
    "  --expect-echo         each reply must have its report's body\n"
    "  --any-order           let replies overtake each other\n"
    "Measuring:\n"
    "  --warm-up SECONDS     how long to report before measuring (0)\n"
    "  --duration SECONDS    how long to measure (10)\n"
    "  --timeout SECONDS     how long to wait for a join, a push, and the last replies (30)\n"
    "  --pid PID             measure this process's CPU time and memory; several are added up\n"
    "  --json                print the result as JSON\n"
    "Bad links:\n"
    "  --slow-readers N      how many devices read slowly\n"
    "  --slow-writers N      how many devices write slowly\n"
    "  --slow-rate BYTES     what each of those reads or writes in a second (100)\n"
    "  --reconnect           come back after a close, in 0.2 to 10 s or when a goaway says\n"
    "  --drop-every SECONDS  reset each connection after this long on average, and reconnect\n"
    "Pushes, which are commands through the HTTP API. ctl explains --url, --token and --config:\n"
    "  --push NAME           give this command to the devices in turn\n"
    "  --push-body JSON      the command's arguments ({})\n"
    "  --push-rate N         calls in a second; without it, each call follows an answer\n"
    "  --callers N           the most calls that are under way (1, or 64 with --push-rate)\n"
    "  --broadcast           each call reaches all devices, and is timed until it has\n"
    "Transports. send explains --ca, --server-name, --cert, --key and --psk:\n"
    "  --tls                 speak TLS\n"
    "  --resume              offer the TLS ticket of the device's last connection\n"
    "  --groups LIST         the groups for the TLS key exchange, such as X25519:P-256\n"
    "  --websocket PATH      open a WebSocket at this path, in which {id} is the device's id\n"
    "  --subprotocol NAME    offer this WebSocket subprotocol\n"
    "  --udp                 send each frame as a datagram\n"
    "Other protocols, for which bodies and expected replies are given in that protocol's form:\n"
    "  --protocol NAME       native, mqtt, or frames as given in hex or text (native)\n"
    "  --topic TOPIC         mqtt: the topic of the reports, which have QoS 1 (report)\n"
    "  --subscribe FILTER    mqtt: what to subscribe to for pushes; {id} is the device's id\n"
    "  --lasting             mqtt: ask for a session that outlasts the connection\n"
    "  --login FRAME         hex, text: the login, if any; in text, {id} is the device's id\n"
    "  --login-file FILE     hex, text: a login for each device, one on each line\n"
    "  --reply-size N        hex, text: the bytes in a reply\n"
    "  --login-reply-size N  hex, text: the bytes in the login's reply, if that differs\n"
    "  --reply-end BYTES     hex, text: what a reply ends with\n"
    "\n"
    "Ctrl-C ends the run early, with the result so far. Exits with 1 if there was any error, and\n"
    "with 2 on bad usage.\n"
    "\n"
    "  moongate bench 127.0.0.1:9000\n";

enum { MILLION = 1000 * 1000, BILLION = 1000 * MILLION };

#define AT(field) offsetof(struct bench_options, field)

static bool add_pid(void *field, const struct flag *flag, const char *text, struct error *error) {
    struct plan *plan = field;
    uint64_t pid;
    if (plan->pid_count == PLAN_PID_LIMIT)
        return error_set(error, "--pid may be given %d times at most", PLAN_PID_LIMIT);
    if (!arguments_read_count(&pid, flag, text, error))
        return false;
    plan->pids[plan->pid_count++] = (pid_t)pid;
    return true;
}

#define SAMPLES(field) FLAG_CUSTOM, AT(field), .read = sample_sources_add

// clang-format off
static const struct flag FLAGS[] = {
    {"--devices", FLAG_COUNT, AT(plan.devices), 1, MILLION},
    {"--connect-rate", FLAG_COUNT, AT(plan.connect_rate), 0, BILLION},
    {"--storms", FLAG_COUNT, AT(plan.storms), 1, MILLION},
    {"--id", FLAG_TEXT, AT(id)},
    {"--first", FLAG_COUNT, AT(plan.ids.first), 0, INT64_MAX},
    {"--secret", FLAG_TEXT, AT(plan.secret)},
    {"--login-type", FLAG_TYPE, AT(plan.login_type), .protocols = "native"},
    {"--no-login", FLAG_SWITCH, AT(no_login), .protocols = "native"},
    {"--type", FLAG_TYPE, AT(plan.report_type), .protocols = "native"},
    {"--body", SAMPLES(bodies)},
    {"--body-file", SAMPLES(bodies)},
    {"--interval", FLAG_SECONDS, AT(plan.interval_ms), .excludes = "--depth"},
    {"--burst", FLAG_COUNT, AT(plan.burst), 1, UINT16_MAX, .excludes = "--depth"},
    {"--depth", FLAG_COUNT, AT(plan.depth), 1, UINT16_MAX},
    {"--expect", SAMPLES(expected), .protocols = "native, hex, text", .excludes = "--expect-echo"},
    {"--expect-file", SAMPLES(expected), .protocols = "native, hex, text",
     .excludes = "--expect-echo"},
    {"--expect-echo", FLAG_SWITCH, AT(echo), .protocols = "native, hex, text"},
    {"--any-order", FLAG_SWITCH, AT(plan.any_order), .protocols = "native, mqtt"},
    {"--warm-up", FLAG_SECONDS, AT(plan.warm_up_ms)},
    {"--duration", FLAG_SECONDS, AT(plan.duration_ms)},
    {"--timeout", FLAG_SECONDS, AT(plan.timeout_ms), 1},
    {"--pid", FLAG_CUSTOM, AT(plan), 1, INT32_MAX, .read = add_pid},
    {"--json", FLAG_SWITCH, AT(json)},
    {"--slow-readers", FLAG_COUNT, AT(plan.slow_readers), 0, MILLION, .excludes = "--udp"},
    {"--slow-writers", FLAG_COUNT, AT(plan.slow_writers), 0, MILLION, .excludes = "--udp"},
    {"--slow-rate", FLAG_COUNT, AT(plan.slow_rate), 1, BILLION},
    {"--reconnect", FLAG_SWITCH, AT(plan.reconnect)},
    {"--drop-every", FLAG_SECONDS, AT(plan.drop_every_ms), 1},
    {"--push", FLAG_TEXT, AT(plan.pushes.command), .protocols = "native, mqtt"},
    {"--push-body", FLAG_TEXT, AT(plan.pushes.body), .needs = "--push"},
    {"--push-rate", FLAG_COUNT, AT(plan.pushes.rate), 1, MILLION, .needs = "--push"},
    {"--callers", FLAG_COUNT, AT(plan.pushes.callers), 1, 10000, .needs = "--push",
     .excludes = "--broadcast"},
    {"--broadcast", FLAG_SWITCH, AT(plan.pushes.broadcast), .needs = "--push"},
    {"--url", FLAG_TEXT, AT(api.url), .needs = "--push"},
    {"--token", FLAG_TEXT, AT(api.token), .needs = "--push"},
    {"--config", FLAG_TEXT, AT(api.config), .needs = "--push"},
    TARGET_FLAGS(AT),
    {"--groups", FLAG_TEXT, AT(target.secure.groups)},
    {"--resume", FLAG_SWITCH, AT(plan.resume)},
    {"--websocket", FLAG_TEXT, AT(plan.path), .excludes = "--udp"},
    {"--subprotocol", FLAG_TEXT, AT(plan.subprotocol), .needs = "--websocket"},
    {"--udp", FLAG_SWITCH, AT(udp), .protocols = "native, hex, text"},
    {"--protocol", FLAG_TEXT, AT(protocol)},
    {"--topic", FLAG_TEXT, AT(plan.topic), .protocols = "mqtt"},
    {"--lasting", FLAG_SWITCH, AT(plan.lasting), .protocols = "mqtt"},
    {"--subscribe", FLAG_TEXT, AT(plan.filter), .protocols = "mqtt"},
    {"--login", SAMPLES(logins), .protocols = "hex, text"},
    {"--login-file", SAMPLES(logins), .protocols = "hex, text"},
    {"--reply-size", FLAG_COUNT, AT(plan.reply_size), 1, MILLION, "hex, text", .excludes = "--reply-end"},
    {"--login-reply-size", FLAG_COUNT, AT(plan.login_reply_size), 1, MILLION, "hex, text"},
    {"--reply-end", FLAG_TEXT, AT(reply_end), .protocols = "hex, text"},
    {0},
};
// clang-format on
_Static_assert(COUNT_OF(FLAGS) <= FLAG_LIMIT, "each option needs a bit in `given`");

static bool add_operand(void *values, const char *word, struct error *error) {
    struct target *target = &((struct bench_options *)values)->target;
    if (target->address)
        return error_set(error, "\"%s\" is one argument too many", word);
    target->address = word;
    return true;
}

bool bench_options_parse(struct bench_options *options, char **argv) {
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
    struct command_line line = {FLAGS, options, add_operand};
    arguments_parse(&line, argv);
    if (line.wants_help) {
        fputs(HELP, stdout);
        return false;
    }
    /* An option that would do nothing is a mistake, and the figures would hide it. */
    for (const struct flag *flag = FLAGS; flag->name; flag++) {
        if (line.given >> (flag - FLAGS) & 1 && flag->protocols &&
            !strstr(flag->protocols, options->protocol)) {
            struct error error;
            error_set(&error, "%s is only for --protocol %s", flag->name, flag->protocols);
            arguments_refuse(argv, &error);
        }
    }
    return true;
}
