/* What threads tell each other. Messages lie one after another in a chain, payloads included, so
 * a receiver never sees memory that the sender will use again. */
#pragma once

#include <assert.h>

#include "base/address.h"
#include "base/chain.h"
#include "bus/handle.h"

struct message {
    uint32_t size; /* of the payload */
    uint16_t kind;
    struct handle handle;
    _Alignas(uint64_t) uint8_t payload[];
};

static inline struct slice message_payload(const struct message *message) {
    return slice_of(message->payload, message->size);
}

/* The bytes that a message takes in a chain. */
static inline size_t message_span(size_t payload_size) {
    return sizeof(struct message) + (payload_size + 7) / 8 * 8;
}

/* Adds a message of which only the size is set. */
static inline struct message *message_room(struct chain *chain, size_t size) {
    struct message *message = (struct message *)chain_extend(chain, message_span(size));
    message->size = (uint32_t)size;
    return message;
}

/* Each receiver declares its messages in a header of its own, such as to_reactor.h. A message has
 * one name, which is both a constant of that receiver's enum and the struct of its fields:
 *
 *     struct REACTOR_PAUSE { enum hold_back cause; };
 *
 *     outbox_send(outbox, handle, MESSAGE(REACTOR_PAUSE, .cause = cause), NO_BYTES);
 *
 *     case REACTOR_PAUSE:
 *         pause(conn, FIELDS(message, REACTOR_PAUSE)->cause);
 *
 * Bytes of any length may follow the fields. A message without fields has no struct. */

/* Where the kinds of each header start, so that no two kinds are equal. */
enum {
    KINDS_TO_REACTOR = 0x100,
    KINDS_TO_WORKER = 0x200,
    KINDS_TO_ACCEPTOR = 0x300,
    KINDS_TO_STORE = 0x400,
    KINDS_TO_CLUSTER = 0x500,
    KINDS_TO_ADMIN = 0x600,
    KINDS_OF_TRACES = 0x700,
    KINDS_TO_MAIN = 0x800,
    KINDS_TO_SINK = 0x880,
    KINDS_TO_PROVISIONER = 0x8c0,
    KINDS_OF_LIFECYCLE = 0x900,
    KINDS_OF_ANSWERS = 0xa00,
};

/* A message that is being sent. It is valid until the end of the block that made it. */
struct outgoing {
    uint16_t kind;
    struct slice fields;
};

#define MESSAGE(KIND, ...)                                                                         \
    ((struct outgoing){KIND, slice_of(&(struct KIND){__VA_ARGS__}, sizeof(struct KIND))})
/* Takes the fields from a struct that is filled already. A pointer of another type is an error. */
#define MESSAGE_FROM(KIND, fields)                                                                 \
    ((struct outgoing){KIND, slice_of((const struct KIND *){fields}, sizeof(struct KIND))})
#define MESSAGE_WITHOUT_FIELDS(KIND) ((struct outgoing){KIND})
#define NO_BYTES ((struct slice){0})
#define NO_HANDLE ((struct handle){0})

#define FIELDS(message, KIND)                                                                      \
    (assert((message)->kind == (KIND)), (const struct KIND *)(message)->payload)
#define BYTES(message, KIND) slice_skip(message_payload(message), sizeof *FIELDS(message, KIND))

/* `handle` names the connection that the message is about, if any. */
static inline struct message *message_append(struct chain *chain, struct handle handle,
                                             struct outgoing outgoing, struct slice bytes) {
    struct message *message = message_room(chain, outgoing.fields.size + bytes.size);
    message->kind = outgoing.kind;
    /* An assignment would write the bit fields one by one, each waiting for the last. */
    memcpy(&message->handle, &(uint64_t){handle_bits(handle)}, sizeof handle);
    if (outgoing.fields.size)
        memcpy(message->payload, outgoing.fields.bytes, outgoing.fields.size);
    if (bytes.size)
        memcpy(message->payload + outgoing.fields.size, bytes.bytes, bytes.size);
    return message;
}

static inline struct message *message_copy(struct chain *chain, const struct message *message) {
    return message_append(chain, message->handle, (struct outgoing){message->kind},
                          message_payload(message));
}

/* NULL if the chain is empty. */
static inline const struct message *message_first(const struct chain *chain) {
    return chain->head ? (const struct message *)buffer_slice(chain->head).bytes : NULL;
}

static inline void message_drop_first(struct chain *chain) {
    chain_consume(chain, message_span(message_first(chain)->size));
}

/* Reads a chain's messages and leaves them there. It starts as `{chain.head}`. */
struct message_walk {
    const struct buffer *buffer;
    size_t offset;
};

static inline const struct message *message_walk_next(struct message_walk *walk) {
    if (walk->buffer && walk->offset == buffer_size(walk->buffer))
        *walk = (struct message_walk){walk->buffer->next};
    if (!walk->buffer)
        return NULL;
    const struct message *message =
        (const struct message *)(buffer_slice(walk->buffer).bytes + walk->offset);
    walk->offset += message_span(message->size);
    return message;
}
