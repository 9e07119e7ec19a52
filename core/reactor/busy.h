/* The part of a connection that only a busy one has. It is made on the first write to it, and freed
 * when a turn ends with nothing in it, so a pointer to it is good through any call. */
#pragma once

#include "base/memory.h"
#include "reactor/state.h"

/* For reading. A connection without one has an empty one. */
static inline const struct busy *busy_of(const struct connection *conn) {
    static const struct busy EMPTY;
    return conn->busy ? conn->busy : &EMPTY;
}

/* For writing, emptying included. */
struct busy *busy_open(struct connection *conn);

/* Frees those that were opened in this turn and are empty. */
void busy_end_turn(struct reactor *reactor);

/* For a connection that holds no more bytes. */
void busy_free(struct connection *conn);

/* A connection stands in one line at most. */
static inline void line_join(struct list *line, struct connection *conn) {
    list_append(line, &busy_open(conn)->in_line);
}

static inline void line_leave(struct connection *conn) {
    list_remove(&busy_open(conn)->in_line);
}

static inline struct connection *line_member(struct list *link) {
    return CONTAINER_OF(link, struct busy, in_line)->conn;
}
