/* A call between threads is a message whose `type` is the caller's address and whose `number` is a
 * ticket of the caller's choosing. It is answered by one MESSAGE_OUTCOME with that ticket. */
#pragma once

#include "bus/message.h"

/* The `flags` of an outcome. Its payload is msgpack: the value, or else {code, message}. */
enum outcome {
    OUTCOME_OK,
    OUTCOME_FAILED,
    /* Only commands tell these apart from a failure of the device or script. */
    OUTCOME_OFFLINE,
    OUTCOME_UNKNOWN_COMMAND,
    OUTCOME_BUSY,
    OUTCOME_TIMEOUT,
    OUTCOME_UNREACHABLE, /* another node is needed, or it is not known whether one is */
};

static inline struct message outcome_head(uint64_t ticket, enum outcome outcome) {
    return (struct message){.kind = MESSAGE_OUTCOME, .flags = (uint8_t)outcome, .number = ticket};
}

/* Appends the payload of any outcome but OUTCOME_OK. */
void outcome_pack_error(struct buffer **out, const char *code, const char *message);
