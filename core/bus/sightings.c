#include "bus/sightings.h"

#include <stdlib.h>

#include "base/memory.h"

struct translation {
    const struct config *config;
    roster_visitor *visit;
    void *context;
};

static bool translate(void *context, struct slice id, struct slice tenant,
                      const struct presence *presence) {
    const struct translation *it = context;
    struct address_text peer = address_format(&presence->peer);
    struct sighting sighting = {
        .id = id,
        .tenant = tenant,
        .listener = slice_text(it->config->listeners[presence->listener].block.name),
        .peer = slice_text(peer.text),
        .node = slice_text(it->config->cluster.node),
        .session = presence->session,
        .attached = presence->attached,
    };
    return it->visit(it->context, &sighting);
}

void sightings_here(struct bus *bus, const struct config *config, struct slice first,
                    roster_visitor *visit, void *context) {
    registry_visit(bus->registry, first, translate, &(struct translation){config, visit, context});
}

struct harvest {
    struct roster_entry **entries;
    size_t count, limit;
};

static bool gather(void *context, const struct sighting *sighting) {
    struct harvest *harvest = context;
    harvest->entries[harvest->count++] = roster_entry_new(sighting, 0);
    return harvest->count < harvest->limit;
}

struct ration {
    size_t left;
    roster_visitor *visit;
    void *context;
};

static bool hand_out(void *context, const struct sighting *sighting) {
    struct ration *ration = context;
    return ration->visit(ration->context, sighting) && --ration->left;
}

/* A roster of its own merges the two, and picks the newer session of a device that is moving. */
void sightings_anywhere(struct bus *bus, const struct config *config, struct slice first,
                        size_t count, roster_visitor *visit, void *context) {
    struct harvest harvest = {memory_new(2 * count, sizeof(struct roster_entry *)), 0, count};
    sightings_here(bus, config, first, gather, &harvest);
    harvest.limit = harvest.count + count;
    if (bus->roster && !roster_is_cut_off(bus->roster))
        roster_visit(bus->roster, first, gather, &harvest);

    struct roster *merged = roster_new();
    for (size_t i = 0; i < harvest.count; i++)
        roster_add(merged, harvest.entries[i]);
    roster_visit(merged, first, hand_out, &(struct ration){count, visit, context});
    roster_free(merged);
    for (size_t i = 0; i < harvest.count; i++)
        free(harvest.entries[i]);
    free(harvest.entries);
}
