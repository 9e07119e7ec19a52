/* A queue of bytes in pooled buffers. Queued bytes never move. A zeroed chain is valid, and an
 * empty one holds no buffer. */
#pragma once

#include "base/buffer.h"

struct chain {
    struct buffer *head, *tail;
    size_t size;
};

/* These two are the slow paths of `chain_extend` and `chain_consume`. */
void chain_grow(struct chain *chain, size_t size);
void chain_shrink(struct chain *chain, size_t size);

void chain_append(struct chain *chain, struct slice bytes);

/* Moves all of `from` to the end of `to`. */
void chain_splice(struct chain *to, struct chain *from);

/* Returns the capacity of all its buffers. */
size_t chain_footprint(const struct chain *chain);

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

/* Clears the chain for `size` bytes that must follow at once. If they fit, it keeps its buffer. */
static inline void chain_restart(struct chain *chain, size_t size) {
    if (chain->head && chain->head == chain->tail && size <= chain->head->capacity) {
        buffer_clear(chain->head);
        chain->size = 0;
    } else {
        chain_shrink(chain, chain->size);
    }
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
