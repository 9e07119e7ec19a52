/* An event's device, topic and data as bytes: the same in MESSAGE_PUBLISH and on disk.
 *
 *     data size 4 | device size 2 | topic size 1 | device | topic | data        little-endian */
#pragma once

#include "bus/event.h"

/* The `flags` of MESSAGE_PUBLISH, whose payload is records that are stored all or none. */
enum {
    PUBLISH_AWAITED = 1, /* it is a call, answered once the records are synced */
    PUBLISH_ERROR = 2,   /* it counts against `error_budget` */
};

void record_append(struct buffer **out, struct slice device, struct slice topic, struct slice data);

/* Takes one record off the front of `records`. False if no whole one is there. */
bool record_take(struct slice *records, struct event *event);
