/* Pooled byte buffers. Every queued byte lives in one, so `buffer_acquire` and `buffer_release`
 * are where memory is charged and given back. A buffer has one owner at a time, on any thread.
 * NULL is a valid, empty buffer. */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>

#include "base/slice.h"

enum { BUFFER_CACHE_LIMIT = 8 << 20 };

struct buffer {
    struct buffer *next;
    size_t start, end; /* the content is bytes[start..end) */
    uint32_t capacity;
    bool held, is_workspace;
    alignas(8) uint8_t bytes[];
};

struct buffer_usage {
    size_t held, cached;
    size_t workspace; /* the part of `held` that is outside the budget */
};

/* Over half of the budget is tight. */
enum buffer_pressure { BUFFER_AMPLE, BUFFER_TIGHT, BUFFER_EXHAUSTED };

/* Written only when it changes, so reading it costs nothing. Use `buffer_pressure`. */
extern atomic_uint buffer_pressure_now;

/* An empty buffer with room for at least `capacity` bytes, which must be under 4 GiB. */
struct buffer *buffer_acquire(size_t capacity);

/* The same, outside the budget: room for a worst case that is given back within the turn. NULL
 * if the system refuses it. */
struct buffer *buffer_acquire_workspace(size_t capacity);

/* No buffer is ever refused: it is for their owners to act on the pressure. */
void buffer_set_budget(size_t budget);

/* Sets `*owner` to NULL. */
void buffer_release(struct buffer **owner);

/* Moves the content so that `size` more bytes fit. Use `buffer_reserve`. */
void buffer_grow(struct buffer **buffer, size_t size);

/* Makes room as `buffer_reserve` does, but gives false if the system refuses the memory. For where
 * a few bytes from a peer ask for many. */
bool buffer_try_reserve(struct buffer **buffer, size_t size);

void buffer_printf(struct buffer **buffer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

struct buffer_usage buffer_usage(void);

/* Frees the cache. Debug builds abort if a buffer is still held. */
void buffer_pool_close(void);

static inline enum buffer_pressure buffer_pressure(void) {
    return atomic_load_explicit(&buffer_pressure_now, memory_order_relaxed);
}

static inline size_t buffer_footprint(const struct buffer *buffer) {
    return buffer ? buffer->capacity : 0;
}

static inline size_t buffer_size(const struct buffer *buffer) {
    return buffer ? buffer->end - buffer->start : 0;
}

static inline size_t buffer_room(const struct buffer *buffer) {
    return buffer ? buffer->capacity - buffer->end : 0;
}

static inline struct slice buffer_slice(const struct buffer *buffer) {
    return buffer ? slice_of(buffer->bytes + buffer->start, buffer_size(buffer)) : slice_text("");
}

static inline void buffer_clear(struct buffer *buffer) {
    if (buffer)
        buffer->start = buffer->end = 0;
}

/* Room for `size` bytes after the content. The caller adds what it wrote to `end`. */
static inline uint8_t *buffer_reserve(struct buffer **buffer, size_t size) {
    if (!*buffer || buffer_room(*buffer) < size)
        buffer_grow(buffer, size);
    return (*buffer)->bytes + (*buffer)->end;
}

static inline void buffer_append(struct buffer **buffer, struct slice bytes) {
    if (!bytes.size)
        return;
    memcpy(buffer_reserve(buffer, bytes.size), bytes.bytes, bytes.size);
    (*buffer)->end += bytes.size;
}
