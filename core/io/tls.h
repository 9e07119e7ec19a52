/* The layer that is the server's end of TLS. */
#pragma once

#include "io/transport.h"

struct layer *tls_layer_new(void);
