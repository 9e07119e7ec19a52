#include "base/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const uint8_t MAPPED[12] = {[10] = 0xff, [11] = 0xff};

static bool is_ipv4(const struct address *address) {
    return !memcmp(address->ip, MAPPED, sizeof MAPPED);
}

static bool resolve(struct address *address, const char *host, struct error *error) {
    struct addrinfo *found;
    int failure = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure)
        return error_set(error, "cannot resolve \"%s\": %s", host, gai_strerror(failure));
    /* For a name with both kinds of address, such as localhost, IPv4 reaches every device. */
    const struct addrinfo *chosen = found;
    while (chosen->ai_family != AF_INET && chosen->ai_next)
        chosen = chosen->ai_next;
    *address = address_from_socket((chosen->ai_family == AF_INET ? chosen : found)->ai_addr);
    freeaddrinfo(found);
    return true;
}

bool address_split(struct host_port *parts, const char *text, struct error *error) {
    char *host = parts->host, port[7];
    int end = 0;
    if (text[0] == '[')
        sscanf(text, "[%255[^]]]:%6[0-9]%n", host, port, &end);
    else
        sscanf(text, "%255[^:]:%6[0-9]%n", host, port, &end);
    if (!end || text[end])
        return error_set(error, "\"%s\" is not an address like 127.0.0.1:9000 or [::1]:9000", text);
    unsigned long number = strtoul(port, NULL, 10);
    if (number > UINT16_MAX)
        return error_set(error, "the port of \"%s\" is over 65535", text);
    parts->port = (uint16_t)number;
    return true;
}

bool address_parse(struct address *address, const char *text, struct error *error) {
    struct host_port parts = {0};
    if (!address_split(&parts, text, error) || !resolve(address, parts.host, error))
        return false;
    address->port = parts.port;
    return true;
}

static char *put_decimal(char *at, unsigned number) {
    if (number >= 10)
        at = put_decimal(at, number / 10);
    *at = (char)('0' + number % 10);
    return at + 1;
}

/* This is written by hand because it runs often, and `inet_ntop` uses the slow `sprintf`. */
struct address_text address_format(const struct address *address) {
    struct address_text out = {0};
    char *at = out.text;
    if (is_ipv4(address)) {
        for (size_t i = sizeof MAPPED; i < sizeof address->ip; i++) {
            at = put_decimal(at, address->ip[i]);
            *at++ = i + 1 < sizeof address->ip ? '.' : ':';
        }
    } else {
        char ip[INET6_ADDRSTRLEN];
        at += sprintf(at, "[%s]:", inet_ntop(AF_INET6, address->ip, ip, sizeof ip));
    }
    put_decimal(at, address->port);
    return out;
}

struct address address_of(int family, const void *ip, uint16_t port) {
    struct address address = {.port = port};
    if (family == AF_INET)
        memcpy(mempcpy(address.ip, MAPPED, sizeof MAPPED), ip, sizeof(struct in_addr));
    else
        memcpy(address.ip, ip, sizeof address.ip);
    return address;
}

struct address address_from_socket(const struct sockaddr *from) {
    if (from->sa_family == AF_INET) {
        const struct sockaddr_in *v4 = (const void *)from;
        return address_of(AF_INET, &v4->sin_addr, ntohs(v4->sin_port));
    }
    const struct sockaddr_in6 *v6 = (const void *)from;
    return address_of(AF_INET6, &v6->sin6_addr, ntohs(v6->sin6_port));
}

socklen_t address_to_socket(const struct address *address, struct sockaddr_storage *to) {
    if (is_ipv4(address)) {
        struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(address->port)};
        memcpy(&v4.sin_addr, address->ip + sizeof MAPPED, sizeof v4.sin_addr);
        memcpy(to, &v4, sizeof v4);
        return sizeof v4;
    }
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(address->port)};
    memcpy(&v6.sin6_addr, address->ip, sizeof address->ip);
    memcpy(to, &v6, sizeof v6);
    return sizeof v6;
}

static bool parse_ip(struct address *address, const char *text, uint16_t port) {
    int family = strchr(text, ':') ? AF_INET6 : AF_INET;
    struct in6_addr ip;
    if (inet_pton(family, text, &ip) != 1)
        return false;
    *address = address_of(family, &ip, port);
    return true;
}

bool address_parse_peer(struct address *address, const char *text) {
    struct host_port parts = {0};
    bool has_port = address_split(&parts, text, &(struct error){0});
    return parse_ip(address, has_port ? parts.host : text, parts.port);
}

struct slice address_short_form(const struct address *address) {
    return slice_skip(slice_of(address, sizeof *address), is_ipv4(address) ? sizeof MAPPED : 0);
}

struct address address_from_short_form(struct slice form) {
    struct address address;
    memcpy(address.ip, MAPPED, sizeof MAPPED);
    memcpy((uint8_t *)&address + sizeof address - form.size, form.bytes, form.size);
    return address;
}

struct address address_subscriber(const struct address *address) {
    struct address subscriber = {0};
    memcpy(subscriber.ip, address->ip, is_ipv4(address) ? 16 : 8);
    return subscriber;
}

bool network_parse(struct network *network, const char *text, struct error *error) {
    char host[INET6_ADDRSTRLEN] = "", digits[4] = "";
    int end = 0;
    sscanf(text, "%45[^/]%n/%3[0-9]%n", host, &end, digits, &end);
    unsigned long most = strchr(host, ':') ? 128 : 32;
    unsigned long bits = digits[0] ? strtoul(digits, NULL, 10) : most;
    struct address address;
    if (text[end] || bits > most || !parse_ip(&address, host, 0))
        return error_set(error, "\"%s\" is not a network like 10.0.0.0/8 or fd00::/8", text);
    memcpy(network->ip, address.ip, sizeof network->ip);
    network->bits = (uint8_t)(bits + 128 - most);
    return true;
}

bool network_contains(const struct network *network, const struct address *address) {
    unsigned whole = network->bits / 8, rest = network->bits % 8;
    return !memcmp(network->ip, address->ip, whole) &&
           (!rest || !((network->ip[whole] ^ address->ip[whole]) >> (8 - rest)));
}

bool address_covers(const struct address *wide, const struct address *narrow) {
    enum { IPV4_PREFIX = 12 };
    static const uint8_t ANY[16] = {0}, ANY_IPV4[16] = {[10] = 0xff, [11] = 0xff};
    size_t compared = !memcmp(wide->ip, ANY, sizeof ANY)             ? 0
                      : !memcmp(wide->ip, ANY_IPV4, sizeof ANY_IPV4) ? IPV4_PREFIX
                                                                     : sizeof wide->ip;
    return wide->port == narrow->port && !memcmp(wide->ip, narrow->ip, compared);
}

bool address_is_loopback(const struct address *address) {
    struct in6_addr ip;
    memcpy(&ip, address->ip, sizeof ip);
    return IN6_IS_ADDR_LOOPBACK(&ip) || (IN6_IS_ADDR_V4MAPPED(&ip) && ip.s6_addr[12] == 127);
}
