/* Messages to a reactor. It ignores one whose handle names a connection that is gone. */
#pragma once

#include "bus/message.h"
#include "bus/reason.h"
#include "io/udp.h"

enum to_reactor {
    /* These are about one connection's input. */
    REACTOR_LOGGED_IN = KINDS_TO_REACTOR, /* The script called conn:login. */
    REACTOR_LOGIN_HANDLED,                /* The handler of a login frame has ended. */
    REACTOR_RESUME_FRAMING,               /* The bytes after a login frame may now be framed. */
    REACTOR_AWAITING_REPLY,               /* The script has sent the device a request. */
    REACTOR_PAUSE,
    REACTOR_QUEUE_WEIGHT,
    REACTOR_FRAMED,
    REACTOR_NOT_A_FRAME,
    REACTOR_SET_IDLE,

    /* These are the other messages about one connection. */
    REACTOR_WRITE,         /* The bytes are output. */
    REACTOR_WRITE_TEXT,    /* The bytes are output for a WebSocket text message. */
    REACTOR_AWAIT_DRAINED, /* Tell the worker when output is at the low watermark. */
    REACTOR_AWAIT_FLUSHED, /* Tell the worker when no output waits. */
    REACTOR_JOIN,          /* The bytes name a group to join. */
    REACTOR_LEAVE,         /* The bytes name a group to leave. */
    REACTOR_DECIDE,
    REACTOR_CHOSEN,
    REACTOR_SET_TRACES,
    REACTOR_SAMPLE,
    REACTOR_KEY,
    REACTOR_CLOSE,
    REACTOR_RETIRE,   /* A drain may now close the connection. */
    REACTOR_DONE,     /* The last frame is handled, so the record may be freed. */
    REACTOR_DISPLACE, /* A newcomer has taken this stranger's place. */

    /* These are about no connection. */
    REACTOR_CREDIT,
    REACTOR_BROADCAST,
    REACTOR_ACCEPTED,
    REACTOR_UDP_PORT,
    REACTOR_DATAGRAM,
    REACTOR_UDP_CLOSED, /* This only wakes the reactor, since a port may have lost its predecessor.
                         */
    REACTOR_SAVED, /* The bytes are the worker's half of the handle's connection, for an upgrade. */
    REACTOR_DROPPED_SCRIPTS, /* The keys follow that an upgrade will drop (reactor/saving.h). */
    REACTOR_REVIEW_KEYS, /* The key of the id that follows may have changed, or any if none does. */
    REACTOR_OUT_OF_MEMORY, /* This only wakes the reactor, so that it enforces the budget. */
};

/* This answers MAIN_FIND_KEY. The entry's key follows in hex with a NUL, or only the NUL. */
struct REACTOR_KEY {
    bool is_barred; /* Not even the list's key counts. */
};

/* The script answers a WebSocket handshake. The bytes are HTTP header lines. */
struct REACTOR_DECIDE {
    uint16_t status;
};

/* This answers WORKER_CHOOSE. `script` is a number, or NO_SCRIPT. */
struct REACTOR_CHOSEN {
    uint8_t script;
    bool needs_more; /* Further bytes may yet pick a script. */
    uint16_t noise;
};

/* The worker says why it wants no more input for now, or that it wants input again. */
struct REACTOR_PAUSE {
    enum hold_back { HOLD_BACK_NONE, HOLD_BACK_QUEUE, HOLD_BACK_RATE } cause;
};

/* The worker holds this much for the connection, on the scale of limits/holders.h. */
struct REACTOR_QUEUE_WEIGHT {
    uint8_t weight;
};

/* The worker found a whole frame in the chunks that it was given. */
struct REACTOR_FRAMED {
    bool is_login;
};

/* The worker cannot frame the chunks that it was given. */
struct REACTOR_NOT_A_FRAME {
    enum reason reason;
    const char *cause; /* This is a constant text, or NULL. */
};

/* The script replaces the listener's `idle_timeout` for this connection. */
struct REACTOR_SET_IDLE {
    uint32_t timeout_ms;
};

/* Each bit is a trace that starts or stops following the connection. */
struct REACTOR_SET_TRACES {
    uint16_t started, stopped;
};

/* A timed frame, which stands for `weight` frames, was handled. The times are from clock_stamp. */
struct REACTOR_SAMPLE {
    uint32_t read_at, handled_at, weight;
};

/* The bytes, if any, are the script's own name for the reason. */
struct REACTOR_CLOSE {
    enum reason reason;
};

/* The worker that the handle names has reached the end of a batch that took this much memory. */
struct REACTOR_CREDIT {
    size_t footprint;
    uint32_t published; /* How often handlers have begun to wait for the store since the last. */
};

/* The bytes are a group's name and then the content. Only members of one protocol get it, and that
 * protocol gives `detail` its meaning. */
struct REACTOR_BROADCAST {
    uint8_t protocol;
    uint16_t group_size;
    uint64_t detail;
};

/* The reactor takes over a socket that was accepted or dialled. */
struct REACTOR_ACCEPTED {
    int fd;
    uint8_t listener;
    struct address peer;
};

/* The reactor reads this socket of the port, and gives new peers to this listener. The port
 * stays open until ACCEPTOR_UDP_RELEASED has answered each of these messages. */
struct REACTOR_UDP_PORT {
    const struct udp_port *port;
    int fd;
    uint8_t listener;
    bool is_closed; /* It takes no new peer, and serves only those that it has. */
};

/* The datagram that follows goes round the reactors in search of its peer. See datagrams.c. */
struct REACTOR_DATAGRAM {
    struct udp_path path;
    unsigned origin; /* This reactor read it, from the socket `fd`. */
    int fd;
    uint16_t port;
};
