/* What operators and backends type or save, and what is logged. */
#include <math.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/address.h"
#include "base/log_format.h"
#include "bus/event.h"
#include "bus/registry.h"
#include "config/device_list.h"
#include "fuzz.h"
#include "io/redis_url.h"
#include "wire/json.h"
#include "wire/text_fields.h"

static void check_listed(void *list, struct slice id) {
    const char *row = device_list_find(list, id);
    CHECK(row && slice_is(id, row));
    uint8_t key[SECRET_KEY_LIMIT];
    secret_read_key(device_list_cell(list, row, "psk"), key);
    secret_matches(device_row_next(row), id);
}

FUZZ(devices) {
    static const char *const ENCODINGS[] = {NULL, NULL, "UTF-16", "windows-1252"};
    const char *encoding = ENCODINGS[fuzz_byte(&input) % COUNT_OF(ENCODINGS)];
    int fd = memfd_create("devices.csv", 0);
    CHECK(write(fd, input.bytes, input.size) == (ssize_t)input.size);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    struct error error = {0};
    uint32_t line;
    struct device_list *list = device_list_load(path, encoding, &line, &error);
    close(fd);
    CHECK(list || (error.text[0] && line <= input.size + 1));
    CHECK(device_list_lost(list, NULL, check_listed, list) == device_list_count(list));
    CHECK(!device_list_lost(list, list, NULL, NULL));
    device_list_free(list);
}

FUZZ(cursor) {
    struct cursor cursor;
    CHECK(!cursor_parse(&cursor, input) || slice_is(input, cursor_format(cursor).text));
}

/* Records come from other nodes, and a filter's text from a backend. */
FUZZ(records) {
    struct registry_filter filter = {0};
    for (const char *const *name = REGISTRY_FILTER_NAMES; *name; name++)
        registry_filter_set(&filter, *name, input, &(struct error){0});
    struct device_record merged = {0}, record, copy;
    struct buffer *storage = NULL, *bytes = NULL;
    while (device_record_take(&input, &record)) {
        registry_filter_matches_id(&filter, record.id);
        device_record_merge(&merged, &record, &storage);
    }
    device_record_append(&bytes, &merged);
    struct slice rest = buffer_slice(bytes);
    CHECK(device_record_take(&rest, &copy) && !rest.size);
    CHECK(slice_equal(copy.latest, merged.latest) && copy.last_heard == merged.last_heard);
    buffer_release(&storage);
    buffer_release(&bytes);
}

static bool saw_name;

/* The linker sends our calls here, so that no made-up name ever reaches a resolver. */
// NOLINTBEGIN(bugprone-reserved-identifier)
__typeof__(getaddrinfo) __real_getaddrinfo, __wrap_getaddrinfo;

int __wrap_getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
                       struct addrinfo **found) {
    struct addrinfo numeric = *hints;
    numeric.ai_flags |= AI_NUMERICHOST;
    int failure = __real_getaddrinfo(host, service, &numeric, found);
    saw_name |= failure != 0;
    return failure;
}
// NOLINTEND(bugprone-reserved-identifier)

static void check_address(const struct address *address) {
    struct address again;
    CHECK(address_parse_peer(&again, address_format(address).text));
    CHECK(!memcmp(again.ip, address->ip, sizeof again.ip) && again.port == address->port);
}

FUZZ(address) {
    const char *text = fuzz_text(input);
    struct address address;
    struct network network;
    struct error error;
    saw_name = false;
    if (address_parse_peer(&address, text))
        check_address(&address);
    CHECK(!saw_name); /* it must never block */
    if (address_parse(&address, text, &error))
        check_address(&address);
    if (network_parse(&network, text, &error)) {
        memcpy(address.ip, network.ip, sizeof address.ip);
        CHECK(network.bits <= 128 && network_contains(&network, &address));
    }
}

FUZZ(redis_url) {
    struct redis_url url;
    if (redis_url_parse(&url, input, &(struct error){0})) {
        CHECK(url.host[0] && (url.password || !url.user));
        redis_url_free(&url);
    }
}

/* Whatever a device sends, a line stays one line, and in JSON one object. */
FUZZ(log) {
    struct log_field field = log_slice("device", input);
    struct log_line line = {LOG_INFO, input, &field, 1};
    for (enum log_format format = LOG_TEXT; format <= LOG_JSON; format++) {
        struct buffer **out = fuzz_buffer();
        log_format(out, format, &line, (struct timespec){0}, 0);
        struct slice text = buffer_slice(*out);
        for (size_t i = 0; i + 1 < text.size; i++)
            CHECK(text.bytes[i] >= ' ');
        CHECK(format != LOG_JSON || json_to_msgpack(fuzz_buffer(), text, &(struct error){0}));
    }
}

/* The fields cover the text, and a number in one is what `strtod` makes of it. */
FUZZ(text_fields) {
    uint32_t starts[8];
    size_t count = text_split(input, ',', starts, COUNT_OF(starts));
    CHECK(count >= 2 && count <= COUNT_OF(starts));
    CHECK(!starts[0] && starts[count - 1] == input.size + 1);
    for (size_t i = 1; i < count; i++) {
        CHECK(starts[i] > starts[i - 1]);
        struct slice field = slice_of(input.bytes + starts[i - 1], starts[i] - starts[i - 1] - 1);
        const char *text = fuzz_text(field);
        double decimal = text_decimal(field), hex = text_digits(field, 16);
        CHECK(isnan(decimal) || fabs(decimal - strtod(text, NULL)) <= fabs(decimal) * 1e-15);
        CHECK(isnan(hex) || hex == (double)strtoull(text, NULL, 16));
        CHECK(isnan(text_digits(field, 10)) || strspn(text, "0123456789") == field.size);
    }
}
