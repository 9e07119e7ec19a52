/* `moongate bench`: plays a fleet, with progress and percentiles. */
#include <ctype.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "cli/commands.h"
#include "cli/operands.h"
#include "sim/fleet.h"
#include "wire/json.h"

static const char HELP[] =
    "Usage: moongate bench ADDRESS [OPTION]...\n"
    "\n"
    "Plays a fleet of native devices. They connect and log in, and when all have done so they\n"
    "report. They answer each request from the gateway with its own body. The defaults suit\n"
    "the demo.\n"
    "\n"
    "  --devices N         how many (100)\n"
    "  --connect-rate N    connections begun a second (5000)\n"
    "  --id PATTERN        their ids, with %d or the like of %06d for a number (sensor-%d)\n"
    "  --first N           the first device's number (1)\n"
    "  --secret TEXT       the secret of them all (demo)\n"
    "  --login-type TYPE   the type of the login, whose body is {id, secret} (0x0100)\n"
    "  --no-login          report without logging in\n"
    "  --type TYPE         the type of a report (0x0110)\n"
    "  --body JSON         its body ({\"temp\":21.5})\n"
    "  --interval SECONDS  between one device's reports, answered or not; 0 for none (1)\n"
    "  --depth N           instead, each device keeps N reports under way\n"
    "  --duration SECONDS  how long they report (10)\n"
    "  --timeout SECONDS   for a device to connect and log in, and for the last replies (30)\n"
    "  --json              print the result as JSON\n"
    "  --help              show this text\n"
    "\n"
    "Ctrl-C ends it early, with the result so far. Exits with 1 if there was any error, and\n"
    "with 2 on bad usage.\n"
    "\n"
    "  moongate bench 127.0.0.1:9000\n";

enum { DEVICE_LIMIT = 1000000, UNDER_WAY_LIMIT = 10000000, BYTES_UNDER_WAY_LIMIT = 1 << 30 };

struct arguments {
    struct fleet_plan plan;
    const char *address, *id, *body;
    bool has_interval, json, help;
};

static bool parse_count(uint64_t *count, const char *option, uint64_t least, uint64_t most,
                        struct error *error) {
    char *end;
    *count = strtoull(optarg, &end, 10);
    return (isdigit((unsigned char)*optarg) && !*end && *count >= least && *count <= most) ||
           error_set(error, "%s needs a whole number from %" PRIu64 " to %" PRIu64 ", not \"%s\"",
                     option, least, most, optarg);
}

static bool parse_ids(struct fleet_ids *ids, const char *pattern, struct error *error) {
    const char *mark = strchr(pattern, '%');
    size_t digits = mark && mark[1] == '0' ? strspn(mark + 1, "0123456789") : 0;
    if (!mark || digits > 3 || mark[1 + digits] != 'd' || strchr(mark + 1, '%'))
        return error_set(error, "--id needs one %%d, or the like of %%06d, not \"%s\"", pattern);
    ids->prefix = slice_of(pattern, (size_t)(mark - pattern));
    ids->width = digits ? (int)strtol(mark + 1, NULL, 10) : 0;
    ids->suffix = slice_text(mark + digits + 2);
    return true;
}

static bool parse_fleet_option(struct fleet_plan *plan, int option, struct error *error) {
    switch (option) {
    case 'n':
        return parse_count(&plan->devices, "--devices", 1, DEVICE_LIMIT, error);
    case 'c':
        return parse_count(&plan->connect_rate, "--connect-rate", 1, 1000000000, error);
    case 'f':
        return parse_count(&plan->ids.first, "--first", 0, INT64_MAX, error);
    case 'd':
        return parse_count(&plan->depth, "--depth", 1, UINT16_MAX, error);
    case 'l':
        return operand_type(&plan->login_type, slice_text(optarg), error);
    case 't':
        return operand_type(&plan->report_type, slice_text(optarg), error);
    case 'I':
        return operand_seconds(&plan->interval_ms, "--interval", optarg, error);
    case 'D':
        return operand_seconds(&plan->duration_ms, "--duration", optarg, error);
    case 'T':
        return operand_seconds(&plan->timeout_ms, "--timeout", optarg, error) &&
               (plan->timeout_ms || error_set(error, "--timeout must be more than 0"));
    case 's':
        plan->secret = optarg;
        return true;
    default:
        plan->login = false;
        return true;
    }
}

static bool parse_next(struct arguments *arguments, int argc, char **argv, struct error *error) {
    // clang-format off
    static const struct option OPTIONS[] = {
        {"devices", required_argument, NULL, 'n'},  {"connect-rate", required_argument, NULL, 'c'},
        {"id", required_argument, NULL, 'i'},       {"first", required_argument, NULL, 'f'},
        {"secret", required_argument, NULL, 's'},   {"login-type", required_argument, NULL, 'l'},
        {"no-login", no_argument, NULL, 'L'},       {"type", required_argument, NULL, 't'},
        {"body", required_argument, NULL, 'b'},     {"interval", required_argument, NULL, 'I'},
        {"depth", required_argument, NULL, 'd'},    {"duration", required_argument, NULL, 'D'},
        {"timeout", required_argument, NULL, 'T'},  {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},           {0},
    };
    // clang-format on
    const char *word = argv[optind];
    int option = getopt_long(argc, argv, "-:h", OPTIONS, NULL);
    arguments->has_interval |= option == 'I';
    switch (option) {
    case 1:
        if (arguments->address)
            return error_set(error, "\"%s\" is one argument too many", word);
        arguments->address = word;
        return true;
    case 'i':
        arguments->id = optarg;
        return true;
    case 'b':
        arguments->body = optarg;
        return true;
    case 'j':
        return arguments->json = true;
    case 'h':
        return arguments->help = true;
    case ':':
        return error_set(error, "%s needs a value", word);
    case '?':
    case -1:
        return error_set(error, "unknown option %s", word);
    default:
        return parse_fleet_option(&arguments->plan, option, error);
    }
}

static bool parse_arguments(struct arguments *arguments, int argc, char **argv,
                            struct error *error) {
    struct fleet_plan *plan = &arguments->plan;
    for (optind = 1; optind < argc && !arguments->help;)
        if (!parse_next(arguments, argc, argv, error))
            return false;
    if (arguments->help)
        return true;
    if (!arguments->address)
        return error_set(error, "give the gateway's address, such as 127.0.0.1:9000");
    if (plan->depth && arguments->has_interval)
        return error_set(error, "give --interval or --depth, not both");
    if (!json_to_msgpack(&plan->report, slice_text(arguments->body), error))
        return error_set(error, "--body: %s", error->text);
    uint64_t under_way = plan->devices * plan->depth;
    if (under_way > UNDER_WAY_LIMIT ||
        under_way * buffer_size(plan->report) > BYTES_UNDER_WAY_LIMIT)
        return error_set(error, "--devices times --depth is over 10 million reports or 1 GiB");
    return parse_ids(&plan->ids, arguments->id, error) &&
           address_parse(&plan->address, arguments->address, error);
}

static int play(const struct arguments *arguments) {
    struct tally *tally = memory_new(1, sizeof *tally);
    struct error error;
    bool played = fleet_play(&arguments->plan, tally, &error);
    if (played) {
        struct buffer *text = NULL;
        (arguments->json ? tally_write_json : tally_write_text)(tally, &text);
        fwrite(buffer_slice(text).bytes, 1, buffer_size(text), stdout);
        buffer_release(&text);
    } else {
        fprintf(stderr, "moongate bench: %s\n", error.text);
    }
    int status = played && !tally->errors && !fflush(stdout) ? EXIT_SUCCESS : EXIT_FAILURE;
    free(tally);
    return status;
}

int command_bench(int argc, char **argv) {
    struct arguments arguments = {
        .plan = {.devices = 100,
                 .connect_rate = 5000,
                 .login = true,
                 .login_type = 0x0100,
                 .ids.first = 1,
                 .secret = "demo",
                 .report_type = 0x0110,
                 .interval_ms = 1000,
                 .duration_ms = 10000,
                 .timeout_ms = 30000},
        .id = "sensor-%d",
        .body = "{\"temp\":21.5}",
    };
    struct error error;
    int status = EXIT_SUCCESS;
    if (!parse_arguments(&arguments, argc, argv, &error)) {
        fprintf(stderr, "moongate bench: %s\nTry: moongate bench --help\n", error.text);
        status = EXIT_USAGE;
    } else if (arguments.help) {
        fputs(HELP, stdout);
    } else {
        status = play(&arguments);
    }
    buffer_release(&arguments.plan.report);
    return status;
}
