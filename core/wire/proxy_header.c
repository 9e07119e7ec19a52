#include "wire/proxy_header.h"

#include <arpa/inet.h>
#include <stdlib.h>

static const char TEXT_START[] = "PROXY ";
static const char BINARY_START[] = "\r\n\r\n\0\r\nQUIT\n";

enum { TEXT_LIMIT = 107, TEXT_WORDS = 6, BINARY_HEAD = 16, BINARY_LIMIT = 4096 };
enum { COMMAND_LOCAL = 0x20, COMMAND_PROXY = 0x21, FAMILY_IPV4 = 1, FAMILY_IPV6 = 2 };

static bool may_start_with(struct slice input, const char *start, size_t size) {
    return !memcmp(input.bytes, start, input.size < size ? input.size : size);
}

static bool refuse(const char **fault, const char *cause) {
    *fault = cause;
    return false;
}

static bool read_endpoint(int family, const char *ip_text, const char *port_text,
                          struct address *address) {
    uint8_t ip[sizeof address->ip];
    size_t digits = strspn(port_text, "0123456789");
    unsigned long port = strtoul(port_text, NULL, 10);
    if (!digits || port_text[digits] || port > UINT16_MAX || inet_pton(family, ip_text, ip) != 1)
        return false;
    *address = address_of(family, ip, (uint16_t)port);
    return true;
}

/* PROXY TCP4 SOURCE DESTINATION SOURCE_PORT DESTINATION_PORT */
static bool read_line(char *line, struct address *source) {
    const char *words[TEXT_WORDS];
    size_t count = 0;
    while (line && count < TEXT_WORDS)
        words[count++] = strsep(&line, " ");
    if (count > 1 && !strcmp(words[1], "UNKNOWN"))
        return true;
    if (line || count < TEXT_WORDS)
        return false;
    int family = !strcmp(words[1], "TCP4") ? AF_INET : !strcmp(words[1], "TCP6") ? AF_INET6 : 0;
    struct address destination;
    return read_endpoint(family, words[3], words[5], &destination) &&
           read_endpoint(family, words[2], words[4], source);
}

static bool take_text(struct slice *input, struct address *source, const char **fault) {
    const uint8_t *end =
        memmem(input->bytes, input->size < TEXT_LIMIT ? input->size : TEXT_LIMIT, "\r\n", 2);
    if (!end)
        return input->size >= TEXT_LIMIT && refuse(fault, "the version 1 line does not end");
    char line[TEXT_LIMIT] = {0};
    size_t size = (size_t)(end - input->bytes);
    memcpy(line, input->bytes, size);
    if (strlen(line) < size || !read_line(line, source))
        return refuse(fault, "the version 1 line is malformed");
    *input = slice_skip(*input, size + 2);
    return true;
}

static uint16_t read_u16(const uint8_t *at) {
    return (uint16_t)(at[0] << 8 | at[1]);
}

static bool take_binary(struct slice *input, struct address *source, const char **fault) {
    if (input->size < BINARY_HEAD)
        return false;
    const uint8_t *head = input->bytes, *body = head + BINARY_HEAD;
    uint8_t command = head[12], family = head[13] >> 4;
    size_t size = read_u16(head + 14);
    if (command != COMMAND_LOCAL && command != COMMAND_PROXY)
        return refuse(fault, "the version or command is unknown");
    if (size > BINARY_LIMIT)
        return refuse(fault, "the header is over 4 KiB");
    if (input->size < BINARY_HEAD + size)
        return false;
    if (command == COMMAND_PROXY && (family == FAMILY_IPV4 || family == FAMILY_IPV6)) {
        size_t width = family == FAMILY_IPV4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
        if (size < 2 * (width + sizeof(uint16_t)))
            return refuse(fault, "the header is too short for its addresses");
        *source = address_of(family == FAMILY_IPV4 ? AF_INET : AF_INET6, body,
                             read_u16(body + 2 * width));
    }
    *input = slice_skip(*input, BINARY_HEAD + size);
    return true;
}

bool proxy_header_take(struct slice *input, struct address *source, const char **fault) {
    if (may_start_with(*input, TEXT_START, sizeof TEXT_START - 1))
        return take_text(input, source, fault);
    if (may_start_with(*input, BINARY_START, sizeof BINARY_START - 1))
        return take_binary(input, source, fault);
    return refuse(fault, "a peer in a proxy_protocol network began without a PROXY header");
}
