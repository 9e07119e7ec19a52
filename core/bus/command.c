#include "bus/command.h"

#include <stdlib.h>

#include "base/memory.h"
#include "wire/pack.h"

enum { UNWRITTEN, WRITTEN, GIVEN_UP };

struct command *command_begin(struct registry *registry, const struct command_call *call,
                              struct message *head) {
    struct presence presence;
    if (!registry_find(registry, call->id, &presence))
        return NULL;
    struct buffer *names = NULL;
    pack_array(&names, 3);
    pack_string(&names, call->id);
    pack_string(&names, call->name);
    struct slice start = buffer_slice(names);

    size_t size = start.size + call->arguments.size;
    struct command *command = memory_resize(NULL, sizeof *command + size);
    uint64_t expires =
        call->expires && call->expires < call->deadline ? call->expires : call->deadline;
    *command =
        (struct command){2, UNWRITTEN, call->deadline, expires, call->ticket, call->caller, size};
    memcpy(mempcpy(command->call, start.bytes, start.size), call->arguments.bytes,
           call->arguments.size);
    buffer_release(&names);
    *head =
        (struct message){.kind = MESSAGE_COMMAND, .handle = presence.handle, .pointer = command};
    return command;
}

/* Moves an unwritten command to `state`, and returns the state that it then has. */
static unsigned settle(struct command *command, unsigned state) {
    unsigned found = UNWRITTEN;
    return atomic_compare_exchange_strong(&command->state, &found, state) ? state : found;
}

bool command_end(struct command *command) {
    bool written = settle(command, GIVEN_UP) == WRITTEN;
    command_release(command);
    return written;
}

bool command_may_write(struct command *command) {
    return settle(command, WRITTEN) == WRITTEN;
}

bool command_was_written(struct command *command) {
    return command->state == WRITTEN;
}

void command_release(struct command *command) {
    if (--command->holders == 0)
        free(command);
}
