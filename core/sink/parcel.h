/* An event on its way to a sink. */
#pragma once

#include "base/index.h"
#include "base/list.h"
#include "bus/event.h"

enum answer {
    ANSWER_NONE, /* it may or may not have arrived: send it again later */
    ANSWER_TAKEN,
    ANSWER_REFUSED, /* for what it holds, so sending it again will not help */
    ANSWER_TOO_LARGE,
};

enum standing {
    PARCEL_SOUND,
    PARCEL_DOUBTED,   /* refused, which may be the receiver's fault */
    PARCEL_CONDEMNED, /* the receiver has taken another since: one more refusal sets it aside */
};

struct parcel {
    /* For drivers, which write only the answer and its cause. */
    struct cursor id;
    struct slice device, topic, json;
    enum answer answer;
    char cause[120];

    /* The backlog's own. */
    struct buffer *storage;
    enum standing standing;
    struct list link;
    struct parcel *earlier, *later; /* of the same device */
    struct index_node latest;       /* in the index while `later` is NULL */
};

struct parcel *parcel_new(const struct event *event);
void parcel_free(struct parcel *parcel);

void parcel_answer(struct parcel *parcel, enum answer answer, const char *cause);

/* Replaces `*out` with PREFIX.DEVICE.TOPIC, or the same with another separator, and returns it.
 * Bytes other than letters, digits, - and _ become %XX, and an empty part a lone %. */
const char *parcel_route(const struct parcel *parcel, struct buffer **out, const char *prefix,
                         char separator);
