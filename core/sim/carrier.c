#include "sim/carrier.h"

/* What the socket does not take now is lost, as it could be anywhere on its way. */
static void send_datagram(struct link *link, const struct plan *plan, struct slice message) {
    (void)plan;
    buffer_append(&link->client.output, message);
    client_write(&link->client);
    buffer_release(&link->client.output);
}

const struct carrier CARRIER_TCP = {0};

const struct carrier CARRIER_UDP = {
    .has_datagrams = true,
    .keeps_messages = true,
    .send = send_datagram,
};
