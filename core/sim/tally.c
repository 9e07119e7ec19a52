#include "sim/tally.h"

#include <ctype.h>

void tally_error(struct tally *tally, struct slice code, uint64_t count) {
    if (!count)
        return;
    /* A script chose the code, and it goes to a terminal or into JSON. */
    char name[TALLY_CODE_LIMIT + 1] = "?";
    for (size_t i = 0; i < code.size && i < TALLY_CODE_LIMIT; i++) {
        uint8_t byte = code.bytes[i];
        name[i] = (char)(isprint(byte) && byte != '"' && byte != '\\' ? byte : '?');
    }
    size_t i = 0;
    while (i < TALLY_CODES - 1 && tally->by_code[i].count &&
           strcmp(tally->by_code[i].code, name) != 0)
        i++;
    memcpy(tally->by_code[i].code, i < TALLY_CODES - 1 ? name : (char[sizeof name]){"other"},
           sizeof name);
    tally->by_code[i].count += count;
    tally->errors += count;
}
