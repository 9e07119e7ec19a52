#include "limits/store_quota.h"

#include <stdlib.h>

/* A store with less room than this counts as refusing, so that a script can send its device away
 * while the frames that are under way still fit. */
enum { LAST_ROOM = 64 << 10 };

void store_quota_init(struct store_quota *quota) {
    *quota = (struct store_quota){.max_queue = UINT64_MAX,
                                  .max_awaited = UINT64_MAX,
                                  .emit_limit = UINT64_MAX,
                                  .room = UINT64_MAX};
    arc4random_buf(&quota->key, sizeof quota->key);
}

static bool is_heavy(const struct store_quota *quota, struct slice device) {
    uint64_t hash = hash_bytes(&quota->key, device);
    for (size_t i = 0, count = quota->heavy_count; i < count; i++)
        if (quota->heavy[i] == hash)
            return true;
    return false;
}

static enum quota_verdict check_room(struct store_quota *quota, struct slice device,
                                     uint64_t queued, uint64_t span) {
    uint64_t room = quota->room;
    if (queued + span > room) {
        quota->overflowed = true;
        return QUOTA_FULL;
    }
    bool over_share = room - queued < quota->light_room && device.size && is_heavy(quota, device);
    return over_share ? QUOTA_OVER_SHARE : QUOTA_OK;
}

static bool is_awaited(enum quota_use use) {
    return use == QUOTA_AWAITED || use == QUOTA_LAST_TRY;
}

static bool is_too_far_behind(const struct store_quota *quota, enum quota_use use, uint64_t queued,
                              uint64_t span) {
    if (is_awaited(use))
        return queued + span > quota->max_awaited;
    if (use == QUOTA_COMMAND)
        return queued + span > quota->max_queue;
    /* Where it can, `emit` waits by `max_queue`. Half as much again is for where it cannot. */
    return (quota->unawaited + span) / 3 * 2 > quota->max_queue;
}

enum quota_verdict store_quota_admit(struct store_quota *quota, enum quota_use use,
                                     struct slice device, size_t size) {
    uint64_t span = message_span(size);
    if (span > quota->max_queue)
        return QUOTA_TOO_LARGE;
    if (use == QUOTA_COMMAND ? quota->failing : use != QUOTA_LAST_TRY && quota->failed_long)
        return QUOTA_FAILING;
    /* The store lowers `room` before `queued`, so in this order no byte is overlooked. */
    uint64_t queued = atomic_fetch_add(&quota->queued, span);
    enum quota_verdict verdict = check_room(quota, device, queued, span);
    if (use == QUOTA_LAST_TRY && queued + span <= quota->room_with_reserve)
        verdict = QUOTA_OK;
    if (verdict == QUOTA_OK && is_too_far_behind(quota, use, queued, span))
        verdict = QUOTA_BEHIND;
    if (verdict != QUOTA_OK)
        quota->queued -= span;
    else if (!is_awaited(use))
        quota->unawaited += span;
    return verdict;
}

bool store_quota_refuses(struct store_quota *quota, struct slice device) {
    return quota->failed_long || check_room(quota, device, quota->queued, LAST_ROOM) != QUOTA_OK;
}

const char *store_quota_explain(enum quota_verdict verdict) {
    static const char *const CAUSES[] = {
        [QUOTA_TOO_LARGE] = "it is larger than the store's max_queue",
        [QUOTA_BEHIND] = "the disk is behind by more than the store's max_queue",
        [QUOTA_FULL] = "the store is full",
        [QUOTA_OVER_SHARE] =
            "the store is nearly full, and this device holds more than its device_share",
        [QUOTA_FAILING] = "the store cannot write to its disk",
    };
    return CAUSES[verdict];
}
