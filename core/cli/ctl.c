/* `moongate ctl`: the HTTP API from a shell. ctl/verbs.h lists the verbs. */
#include <stdio.h>
#include <stdlib.h>

#include "base/spelling.h"
#include "cli/commands.h"
#include "cli/config_argument.h"
#include "ctl/request.h"
#include "wire/json.h"

static const char OPTIONS_HELP[] =
    "\n"
    "  -c, --config FILE  the config that has the address and token; by default as for `run`\n"
    "  --url URL          the address instead, such as http://127.0.0.1:8080\n"
    "  --token TOKEN      the token instead. Prefer MOONGATE_TOKEN, which `ps` does not show\n"
    "  --as NAME          use this one of the config's `tokens`\n"
    "  --ca FILE          for https, trust these authorities; MOONGATE_CA does the same\n"
    "  --json             print each answer as the API gave it, on one line\n"
    "  --                 the rest are operands, even if they start with \"-\"\n"
    "\n"
    "A TIME is in Unix seconds, as `date +%s -d yesterday` prints it.\n"
    "\n"
    "Exits with 1 if the gateway refused or the command failed, with 2 on bad usage, and with 3\n"
    "if the gateway was not found or did not answer.\n"
    "\n"
    "  moongate ctl command sensor-1 relay '{\"on\":true}'\n";

#define AT(field) offsetof(struct ctl_options, request.field)

enum { COMMON_FLAGS = 7 };

/* The verb's own options join `flags` once the verb is known. */
struct ctl_options {
    struct ctl_request request;
    struct command_line line;
    struct flag flags[COMMON_FLAGS + VERB_PARAMETER_LIMIT + 1];
};

/* Writes the verb with its operands, and returns how many of them are required. */
static size_t describe(const struct verb *verb, struct error *text) {
    size_t count = 0;
    error_set(text, "%s", verb->name);
    for (const char *at = verb->path; (at = strchr(at, '{')); at++, count++)
        error_set(text, "%s %.*s", text->text, (int)strcspn(at + 1, "}"), at + 1);
    if (verb->downloads || verb->uploads) {
        error_set(text, "%s FILE", text->text);
        count++;
    }
    if (verb->body)
        error_set(text, "%s [%s]", text->text, verb->body);
    for (size_t i = 0; i < VERB_PARAMETER_LIMIT && verb->parameters[i].name; i++) {
        const char *value = verb->parameters[i].value;
        error_set(text, "%s [%s%s%s]", text->text, verb->parameters[i].name, value ? " " : "",
                  value ? value : "");
    }
    return count;
}

/* If a verb was given, the help leaves the others out. */
static void print_help(const struct verb *given) {
    puts("Usage: moongate ctl [OPTION]... VERB ...\n\nCalls the HTTP API of a running gateway.\n");
    EACH_VERB(verb) {
        if (given && verb != given)
            continue;
        struct error usage;
        describe(verb, &usage);
        printf("  %s\n      %s\n", usage.text, verb->summary);
    }
    fputs(OPTIONS_HELP, stdout);
}

static bool choose_verb(struct ctl_options *options, const char *name, struct error *error) {
    struct spelling spelling = {.typed = name};
    const struct verb *verb = NULL;
    EACH_VERB(known) {
        if (!strcmp(known->name, name))
            verb = known;
        spelling_offer(&spelling, known->name);
    }
    if (!verb)
        return spelling_complain(&spelling, "verb", error);
    options->request.verb = verb;
    options->line.unknown_hint = NULL;
    for (size_t i = 0; i < VERB_PARAMETER_LIMIT; i++)
        options->flags[COMMON_FLAGS + i] = (struct flag){
            verb->parameters[i].name, verb->parameters[i].value ? FLAG_TEXT : FLAG_TEXT_SWITCH,
            AT(values) + i * sizeof(char *)};
    return true;
}

static bool add_operand(void *values, const char *word, struct error *error) {
    struct ctl_request *request = &((struct ctl_options *)values)->request;
    if (!request->verb)
        return choose_verb(values, word, error);
    if (request->operand_count < VERB_OPERAND_LIMIT)
        request->operands[request->operand_count] = word;
    request->operand_count++; /* `check_operands` refuses a surplus */
    return true;
}

static bool check_operands(struct ctl_request *request, struct error *error) {
    if (!request->verb)
        return error_set(error, "give a verb, such as status");
    size_t required = describe(request->verb, error);
    bool sound = request->operand_count == required ||
                 (request->verb->body && request->operand_count == required + 1);
    for (size_t i = 0; sound && i < required; i++)
        sound = request->operands[i][0] != '\0';
    if (!sound)
        return error_set(error, "the arguments do not fit this verb; write: moongate ctl %s",
                         error->text);
    if (request_given(request, "--confirm") && !request_given(request, "--sink"))
        return error_set(error, "--confirm needs --sink");
    struct buffer *body = NULL;
    sound = request->operand_count == required ||
            json_to_msgpack(&body, slice_text(request->operands[required]), error);
    buffer_release(&body);
    if (sound)
        return true;
    error_set(error, "the arguments: %s", error->text);
    const char *start = request->operands[required];
    if (!strpbrk(start, "{[")) { /* It was hardly meant as JSON. */
        struct error usage;
        describe(request->verb, &usage);
        return error_set(error, "%s; write: moongate ctl %s", error->text, usage.text);
    }
    if (!strchr(start, '"'))
        error_set(error, "%s. If the shell took the quotes, put the JSON in single ones",
                  error->text);
    return false;
}

int command_ctl(int argc, char **argv) {
    (void)argc;
    struct ctl_options options = {
        .line = {options.flags, &options, add_operand, "; a verb's own options follow it"},
        .flags = {{"-c", FLAG_TEXT, AT(location.config)},
                  {"--config", FLAG_TEXT, AT(location.config)},
                  {"--url", FLAG_TEXT, AT(location.url)},
                  {"--token", FLAG_TEXT, AT(location.token)},
                  {"--as", FLAG_TEXT, AT(location.token_name)},
                  {"--ca", FLAG_TEXT, AT(location.ca)},
                  {"--json", FLAG_SWITCH, AT(json)}},
    };
    arguments_parse(&options.line, argv);
    if (options.line.wants_help) {
        print_help(options.request.verb);
        return EXIT_SUCCESS;
    }
    struct error error;
    if (!check_operands(&options.request, &error))
        arguments_refuse(argv, &error);
    options.request.location = config_argument_api(options.request.location);
    return request_run(&options.request);
}
