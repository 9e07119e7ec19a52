#include "cli/operands.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"

static const double SECONDS_LIMIT = 1e9;

bool operand_type(uint16_t *type, struct slice word, struct error *error) {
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

bool operand_seconds(uint64_t *ms, const char *option, const char *text, struct error *error) {
    char *end;
    double seconds = strtod(text, &end);
    if (end == text || *end || !(seconds >= 0 && seconds <= SECONDS_LIMIT))
        return error_set(error, "%s needs a number of seconds, not \"%s\"", option, text);
    *ms = (uint64_t)ceil(seconds * 1000);
    return true;
}

SSL_CTX *operand_tls(struct secure_options *options, struct host_port *host, const char *address,
                     struct error *error) {
    if (!options->server_name)
        options->server_name = host->host;
    bool sound =
        (!options->key || options->certificate || error_set(error, "--key needs --cert")) &&
        address_split(host, address, error);
    return sound ? secure_context(options, error) : NULL;
}
