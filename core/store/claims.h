/* The sinks as the store knows them: how far each has confirmed, and what each has set aside. */
#pragma once

#include "store/state.h"

/* At start-up. A new sink starts at the oldest event. */
void claims_load(struct store *store);

/* Takes effect at once, and reaches the disk with the next transaction. */
void claims_confirm(struct store *store, size_t sink, uint64_t number);
void claims_set_aside(struct store *store, const struct message *message);

/* The last event that every sink has confirmed. */
uint64_t claims_least(const struct store *store);

/* For every transaction, and for after its commit. */
void claims_save(struct store *store);
void claims_saved(struct store *store);

/* Drops what was set aside too long ago, or beyond its share of `max_size`. */
void claims_trim(struct store *store);

static inline uint64_t claims_lag(const struct store *store, size_t sink) {
    return store->ledger.end.number - store->claims[sink].confirmed;
}

static inline struct db_value claims_name(const struct store *store, size_t sink) {
    return db_text(slice_text(store->config->sinks[sink].block.name));
}
