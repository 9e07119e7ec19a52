/* A queue of bytes in pooled buffers. Queued bytes never move. A zeroed chain is valid, and an
 * empty one holds no buffer. */
#pragma once

#include "base/buffer.h"

struct chain {
    struct buffer *head, *tail;
    size_t size;
};

/* Adds a buffer with room for `size` bytes. Use `chain_extend`. */
void chain_grow(struct chain *chain, size_t size);

/* Copies `bytes`, across buffers if need be. */
void chain_append(struct chain *chain, struct slice bytes);

/* Moves all of `from` to the end of `to`. */
void chain_splice(struct chain *to, struct chain *from);

/* Drops `size` bytes, and the buffers that this empties. Use `chain_consume`. */
void chain_shrink(struct chain *chain, size_t size);

/* The memory that the chain holds, which is more than its content. */
size_t chain_footprint(const struct chain *chain);

/* Drops the first `size` bytes. */
static inline void chain_consume(struct chain *chain, size_t size) {
    if (size < buffer_size(chain->head)) {
        chain->head->start += size;
        chain->size -= size;
    } else {
        chain_shrink(chain, size);
    }
}

static inline void chain_clear(struct chain *chain) {
    chain_consume(chain, chain->size);
}

/* Adds `size` contiguous bytes for the caller to fill. */
static inline uint8_t *chain_extend(struct chain *chain, size_t size) {
    if (!chain->tail || buffer_room(chain->tail) < size)
        chain_grow(chain, size);
    uint8_t *at = chain->tail->bytes + chain->tail->end;
    chain->tail->end += size;
    chain->size += size;
    return at;
}
