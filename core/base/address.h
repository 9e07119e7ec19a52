/* An IPv4 or IPv6 address with a port, small enough to keep per connection. */
#pragma once

#include <stdint.h>
#include <sys/socket.h>

#include "base/error.h"

struct address {
    uint8_t ip[16]; /* IPv4 in its mapped form, so that one peer has one address */
    uint16_t port;
};

struct network {
    uint8_t ip[16], bits; /* in the mapped form too */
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

/* The same, and resolves a host name, which may block. */
bool address_parse(struct address *address, const char *text, struct error *error);

/* The same, but for an IP address only, whose port may be left out and is then 0. Never blocks. */
bool address_parse_peer(struct address *address, const char *text);

struct address_text address_format(const struct address *address);

/* `ip` is a struct in_addr for AF_INET, and else a struct in6_addr. */
struct address address_of(int family, const void *ip, uint16_t port);

struct address address_from_socket(const struct sockaddr *from);
socklen_t address_to_socket(const struct address *address, struct sockaddr_storage *to);

/* What limits per address go by: no port, and of IPv6 only the /64, which one subscriber gets. */
struct address address_subscriber(const struct address *address);

/* Reads "IP/BITS", or an IP address alone. */
bool network_parse(struct network *network, const char *text, struct error *error);

bool network_contains(const struct network *network, const struct address *address);
