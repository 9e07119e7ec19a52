/* An IPv4 or IPv6 address with a port, small enough to keep per connection. */
#pragma once

#include <stdint.h>
#include <sys/socket.h>

#include "base/error.h"
#include "base/slice.h"

struct address {
    uint8_t ip[16]; /* IPv4 is mapped to IPv6, so that one peer has one address */
    uint16_t port;
};

struct network {
    uint8_t ip[16], bits;
};

struct address_text {
    char text[56];
};

struct host_port {
    char host[256];
    uint16_t port;
};

/* Reads "HOST:PORT" or "[IPV6]:PORT". */
bool address_split(struct host_port *parts, const char *text, struct error *error);

/* Also resolves a host name, which may block. */
bool address_parse(struct address *address, const char *text, struct error *error);

/* Takes only an IP address, so it never blocks. A port that is left out is 0. */
bool address_parse_peer(struct address *address, const char *text);

struct address_text address_format(const struct address *address);

/* `ip` is a struct in_addr or a struct in6_addr. */
struct address address_of(int family, const void *ip, uint16_t port);

struct address address_from_socket(const struct sockaddr *from);
socklen_t address_to_socket(const struct address *address, struct sockaddr_storage *to);

/* The short form has 6 bytes for IPv4 and 18 for IPv6. It points into `address`. */
struct slice address_short_form(const struct address *address);
struct address address_from_short_form(struct slice form);

/* Drops the port, and keeps only the /64 of IPv6, since one subscriber gets all of that. */
struct address address_subscriber(const struct address *address);

bool address_is_loopback(const struct address *address);

/* Whether a socket that is bound to `wide` would get what is sent to `narrow`. */
bool address_covers(const struct address *wide, const struct address *narrow);

static inline bool address_overlaps(const struct address *one, const struct address *other) {
    return address_covers(one, other) || address_covers(other, one);
}

/* Reads "IP/BITS", or an IP address alone. */
bool network_parse(struct network *network, const char *text, struct error *error);

bool network_contains(const struct network *network, const struct address *address);
