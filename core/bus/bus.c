#include "bus/bus.h"

#include <stdlib.h>

#include "base/memory.h"

static struct channel *new_channels(unsigned count) {
    struct channel *channels = memory_new(count, sizeof *channels);
    for (unsigned i = 0; i < count; i++)
        channel_init(&channels[i]);
    return channels;
}

static void free_channels(struct channel *channels, unsigned count) {
    for (unsigned i = 0; i < count; i++)
        channel_close(&channels[i]);
    free(channels);
}

void bus_init(struct bus *bus, unsigned reactors, unsigned workers) {
    *bus = (struct bus){
        .reactors = new_channels(reactors),
        .workers = new_channels(workers),
        .reactor_count = reactors,
        .worker_count = workers,
    };
    channel_init(&bus->main);
    channel_init(&bus->acceptor);
}

void bus_close(struct bus *bus) {
    channel_close(&bus->main);
    channel_close(&bus->acceptor);
    free_channels(bus->reactors, bus->reactor_count);
    free_channels(bus->workers, bus->worker_count);
}

struct outbox *bus_outboxes(struct channel *channels, unsigned count) {
    struct outbox *outboxes = memory_new(count, sizeof *outboxes);
    for (unsigned i = 0; i < count; i++)
        outboxes[i].channel = &channels[i];
    return outboxes;
}

void bus_report(struct bus *bus, const char *failure) {
    mailbox_send(&bus->main, &(struct message){.kind = MESSAGE_REPORT},
                 slice_text(failure ? failure : ""));
}
