#include "cli/arguments.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/spelling.h"

static const double SECONDS_LIMIT = 1e9;

bool arguments_read_type(uint16_t *type, struct slice word, struct error *error) {
    char *text = memory_copy(word.bytes, word.size);
    bool hex = text[0] == '0' && (text[1] == 'x' || text[1] == 'X');
    size_t prefix = hex ? 2 : 0;
    size_t digits = strspn(text + prefix, hex ? "0123456789abcdefABCDEF" : "0123456789");
    unsigned long number = strtoul(text, NULL, hex ? 16 : 10);
    bool valid = digits && prefix + digits == word.size && number <= UINT16_MAX;
    if (!valid)
        error_set(error, "\"%.40s\" is not a type: give 0 to 65535, or 0x0000 to 0xffff", text);
    free(text);
    *type = (uint16_t)number;
    return valid;
}

bool arguments_read_count(uint64_t *count, const struct flag *flag, const char *text,
                          struct error *error) {
    char *end;
    *count = strtoull(text, &end, 10);
    return (isdigit((unsigned char)*text) && !*end && *count >= flag->least &&
            *count <= flag->most) ||
           error_set(error, "%s needs a whole number from %" PRIu64 " to %" PRIu64 ", not \"%s\"",
                     flag->name, flag->least, flag->most, text);
}

static bool read_seconds(uint64_t *ms, const struct flag *flag, const char *text,
                         struct error *error) {
    char *end;
    double seconds = strtod(text, &end);
    if (end == text || *end || !(seconds >= 0 && seconds <= SECONDS_LIMIT))
        return error_set(error, "%s needs a number of seconds, not \"%s\"", flag->name, text);
    *ms = (uint64_t)ceil(seconds * 1000);
    return *ms >= flag->least || error_set(error, "%s must be more than 0", flag->name);
}

static bool read_value(void *field, const struct flag *flag, const char *text,
                       struct error *error) {
    switch (flag->kind) {
    case FLAG_SWITCH:
        *(bool *)field = true;
        return !text || error_set(error, "%s takes no value", flag->name);
    case FLAG_TEXT_SWITCH:
    case FLAG_TEXT:
        *(const char **)field = text ? text : "true";
        return true;
    case FLAG_COUNT:
        return arguments_read_count(field, flag, text, error);
    case FLAG_SECONDS:
        return read_seconds(field, flag, text, error);
    case FLAG_TYPE:
        return arguments_read_type(field, slice_text(text), error);
    default:
        return flag->read(field, flag, text, error);
    }
}

/* Reads the option at `**words`, and moves on to its value if that is the next word. */
static bool read_flag(struct command_line *line, char ***words, struct error *error) {
    char *name = **words, *value = strchr(name, '=');
    if (value)
        *value++ = '\0';
    struct spelling spelling = {name};
    const struct flag *flag = line->flags;
    for (; flag->name && strcmp(flag->name, name) != 0; flag++)
        spelling_offer(&spelling, flag->name);
    if (!flag->name) {
        error_set(error, "unknown option %s%s", name, line->unknown_hint ? line->unknown_hint : "");
        return spelling.nearest &&
               error_set(error, "%s (did you mean %s?)", error->text, spelling.nearest);
    }
    if (!value && flag->kind > FLAG_TEXT_SWITCH && !(value = *++*words))
        return error_set(error, "%s needs a value", name);
    line->given |= UINT64_C(1) << (flag - line->flags);
    return read_value((char *)line->values + flag->offset, flag, value, error);
}

static bool is_given(const struct command_line *line, const char *name) {
    size_t row = 0;
    while (strcmp(line->flags[row].name, name) != 0)
        row++;
    return line->given >> row & 1;
}

static bool check_combinations(const struct command_line *line, struct error *error) {
    for (const struct flag *flag = line->flags; flag->name; flag++) {
        if (!is_given(line, flag->name))
            continue;
        if (flag->needs && !is_given(line, flag->needs))
            return error_set(error, "%s needs %s", flag->name, flag->needs);
        if (flag->excludes && is_given(line, flag->excludes))
            return error_set(error, "give %s or %s, not both", flag->name, flag->excludes);
    }
    return true;
}

static bool is_help(const char *word) {
    return !strcmp(word, "--help") || !strcmp(word, "-h");
}

void arguments_parse(struct command_line *line, char **argv) {
    struct error error;
    bool valid = true, only_operands = false;
    for (char **words = argv + 1; valid && !line->wants_help && *words; words++) {
        const char *word = *words;
        /* A negative number is an operand, since it may be a JSON body. */
        if (only_operands || word[0] != '-' || !word[1] || isdigit((unsigned char)word[1]))
            valid = line->add_operand(line->values, word, &error);
        else if (!strcmp(word, "--"))
            only_operands = true;
        else if (is_help(word))
            line->wants_help = true;
        else
            valid = read_flag(line, &words, &error);
    }
    if (!line->wants_help && !(valid && check_combinations(line, &error)))
        arguments_refuse(argv, &error);
}

void arguments_refuse(char **argv, const struct error *error) {
    fprintf(stderr, "moongate %s: %s\nTry: moongate %s --help\n", argv[0], error->text, argv[0]);
    exit(EXIT_USAGE);
}

void arguments_expect(int argc, char **argv, int least, int most, const char *usage) {
    const char *first = argc > 1 ? argv[1] : NULL;
    if (first && is_help(first)) {
        fputs(usage, stdout);
        exit(EXIT_SUCCESS);
    }
    struct error error;
    if (first && first[0] == '-')
        error_set(&error, "unknown option %s", first);
    else if (argc <= least || (first && !first[0]))
        error_set(&error, "an argument is missing");
    else if (argc > most + 1)
        error_set(&error, "the argument \"%s\" is one too many", argv[most + 1]);
    else
        return;
    fprintf(stderr, "moongate %s: %s\n%s", argv[0], error.text, usage);
    exit(EXIT_USAGE);
}

bool target_resolve(struct target *target, struct address *address, SSL_CTX **tls,
                    struct error *error) {
    struct secure_options *it = &target->secure;
    if (!target->address)
        return error_set(error, "give the gateway's address, such as 127.0.0.1:9000");
    if (!address_parse(address, target->address, error))
        return false;
    if (!(target->tls || it->ca || it->server_name || it->certificate || it->key || it->psk ||
          it->groups))
        return true;
    if (it->key && !it->certificate)
        return error_set(error, "--key needs --cert");
    if (!it->server_name)
        it->server_name = target->host.host;
    return address_split(&target->host, target->address, error) &&
           (*tls = secure_context(it, error));
}
