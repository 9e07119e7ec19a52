/* Saves a connection for a binary upgrade, and restores it in the new process. Each part saves its
 * own fields; this file has those of the record itself, and its input, output and layers. */
#pragma once

#include "io/handover.h"
#include "reactor/connection.h"

/* Names one script of one listener, between the two processes. */
static inline uint16_t saving_key(size_t listener, uint8_t script) {
    return (uint16_t)(listener << 8 | script);
}

/* The old process offers a record for each script of each listener. */
void saving_offer_scripts(const struct config *config, struct buffer **out);

/* The new one appends the keys of those that its config has no place for, in network order. */
void saving_find_dropped(const struct config *config, struct slice offer, struct buffer **keys);

/* Adds a record, and changes nothing. The new process gets `fd` as the connection's socket. */
void saving_save(struct connection *conn, int fd, struct slice worker_half, struct handover *out);

/* Touches no socket. If the config has no place for the connection, its socket is left to be
 * closed. Returns false only if the record cannot be read. */
bool saving_restore(struct reactor *reactor, const struct tape_item *record, struct error *error);

/* The new process serves, so the restored connection may now be read, written and timed. */
void saving_resume(struct connection *conn);
