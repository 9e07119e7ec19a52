/* Who is at the other end of TLS: pre-shared keys, and what a script learns of the handshake. */
#pragma once

#include <openssl/types.h>

#include "io/transport.h"

/* Lets the handshake use the keys in the device list of the layer's config. */
void tls_peer_accept_keys(SSL *ssl, struct layer *layer);

/* Packs `conn.tls` after a handshake, and returns whether that resumed an earlier session. */
bool tls_peer_describe(SSL *ssl, struct buffer **out);
