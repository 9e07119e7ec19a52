/* A connection's name between threads: where it lives, and a generation, so that a handle that
 * outlives its connection finds nothing. */
#pragma once

#include "base/table.h"

struct handle {
    uint64_t index : 24; /* among the connections of this reactor and worker */
    uint64_t generation : TABLE_GENERATION_BITS;
    uint64_t reactor : 8;
    uint64_t worker : 8;
};

static inline struct handle handle_new(unsigned reactor, unsigned worker, struct table_key key) {
    return (struct handle){key.index & 0xffffff, key.generation & 0xffffff, reactor & 0xff,
                           worker & 0xff};
}

static inline struct table_key handle_key(struct handle handle) {
    return (struct table_key){handle.index, handle.generation};
}

/* Equal only for equal handles. */
static inline uint64_t handle_bits(struct handle handle) {
    union {
        struct handle handle;
        uint64_t bits;
    } both = {handle};
    return both.bits;
}

/* For logs: with the reactor, it tells a connection from every other that is open or was lately. It
 * stays under 2^53, which every reader of JSON keeps. */
static inline uint64_t handle_serial(struct handle handle) {
    return ((uint64_t)handle.generation / 2 % 0x100000 << 24 | handle.index) << 8 | handle.worker;
}
