#include "sink/backlog.h"

#include "base/memory.h"

enum { COUNT_LIMIT = 2 * ROUND_LIMIT, SIZE_LIMIT = 8 << 20, ROUND_SIZE_LIMIT = 1 << 20 };

/* The rounds of a trial. */
enum { TRIAL_EMPTY, TRIAL_DOUBTED, TRIAL_WITNESS, TRIAL_END = TRIAL_WITNESS + 16 };

/* That a receiver finds this much too large is believed without a witness. Otherwise a few such
 * events would fill the backlog and leave no room for one. */
enum { PLAINLY_LARGE = 64 << 10 };

/* Names each `parcel` in turn, from the oldest. */
#define EACH_PARCEL(backlog)                                                                       \
    for (struct parcel *parcel = backlog_oldest(backlog); parcel; parcel = after(backlog, parcel))

static struct parcel *parcel_at(const struct backlog *backlog, struct list *link) {
    return link == &backlog->parcels ? NULL : CONTAINER_OF(link, struct parcel, link);
}

static struct parcel *after(const struct backlog *backlog, const struct parcel *parcel) {
    return parcel_at(backlog, parcel->link.next);
}

struct parcel *backlog_oldest(const struct backlog *backlog) {
    return parcel_at(backlog, backlog->parcels.next);
}

void backlog_init(struct backlog *backlog) {
    *backlog = (struct backlog){.pace = ROUND_LIMIT};
    list_init(&backlog->parcels);
}

void backlog_add(struct backlog *backlog, const struct event *event) {
    struct parcel *parcel = parcel_new(event);
    struct index_node *latest = index_find(&backlog->devices, parcel->device);
    if (latest) {
        index_remove(&backlog->devices, latest);
        parcel->earlier = CONTAINER_OF(latest, struct parcel, latest);
        parcel->earlier->later = parcel;
    }
    index_add(&backlog->devices, &parcel->latest, parcel->device);
    list_append(&backlog->parcels, &parcel->link);
    backlog->count++;
    backlog->size += parcel->json.size;
}

static void rate(struct backlog *backlog, struct parcel *parcel, enum standing standing) {
    backlog->doubted -= parcel->standing == PARCEL_DOUBTED;
    backlog->doubted += standing == PARCEL_DOUBTED;
    parcel->standing = standing;
}

static void rate_all(struct backlog *backlog, enum standing from, enum standing to) {
    EACH_PARCEL(backlog) {
        if (parcel->standing == from)
            rate(backlog, parcel, to);
    }
}

static void drop(struct backlog *backlog, struct parcel *parcel) {
    if (parcel->earlier)
        parcel->earlier->later = parcel->later;
    if (parcel->later) {
        parcel->later->earlier = parcel->earlier;
    } else {
        index_remove(&backlog->devices, &parcel->latest);
        if (parcel->earlier)
            index_add(&backlog->devices, &parcel->earlier->latest, parcel->earlier->device);
    }
    rate(backlog, parcel, PARCEL_SOUND);
    list_remove(&parcel->link);
    backlog->count--;
    backlog->size -= parcel->json.size;
    parcel_free(parcel);
}

void backlog_clear(struct backlog *backlog) {
    for (struct list *link; (link = list_shift(&backlog->parcels));)
        parcel_free(CONTAINER_OF(link, struct parcel, link));
}

bool backlog_is_full(const struct backlog *backlog) {
    return backlog->count >= COUNT_LIMIT || backlog->size >= SIZE_LIMIT;
}

/* The oldest of that standing, and one that is its device's oldest if there is any. */
static struct parcel *choose(const struct backlog *backlog, enum standing standing) {
    struct parcel *out_of_turn = NULL;
    EACH_PARCEL(backlog) {
        if (parcel->standing == standing && !parcel->earlier)
            return parcel;
        if (parcel->standing == standing && !out_of_turn)
            out_of_turn = parcel;
    }
    return out_of_turn;
}

static void enlist(struct round *round, struct parcel *parcel) {
    parcel->answer = ANSWER_NONE;
    round->parcels[round->planned++] = parcel;
}

/* Breadth first, so that those that can go together stand together. */
static void plan_followers(struct round *round, size_t limit) {
    for (size_t i = 0, size = 0; i < round->planned && round->planned < limit; i++) {
        struct parcel *later = round->parcels[i]->later;
        if (later && (size += later->json.size) <= ROUND_SIZE_LIMIT)
            enlist(round, later);
    }
}

void backlog_plan(struct backlog *backlog, struct round *round, size_t limit) {
    round->first = round->planned = 0;
    round->failure.text[0] = '\0';
    if (backlog->doubted) {
        if (backlog->trial != TRIAL_EMPTY)
            enlist(round, choose(backlog,
                                 backlog->trial == TRIAL_DOUBTED ? PARCEL_DOUBTED : PARCEL_SOUND));
        round->count = round->planned;
        return;
    }
    limit = limit < backlog->pace ? limit : backlog->pace;
    size_t size = 0;
    EACH_PARCEL(backlog) {
        if (parcel->earlier && !backlog->whole_rounds)
            continue;
        bool alone = backlog->whole_rounds && parcel->standing == PARCEL_CONDEMNED;
        size += parcel->json.size;
        if (round->planned && (alone || size > ROUND_SIZE_LIMIT))
            break;
        enlist(round, parcel);
        if (alone || round->planned == limit)
            break;
    }
    round->count = round->planned;
    if (!backlog->whole_rounds)
        plan_followers(round, limit);
}

bool round_extend(struct round *round) {
    for (size_t i = round->first; i < round->count; i++)
        if (round->parcels[i]->answer != ANSWER_TAKEN)
            return false;
    round->first = round->count;
    while (round->count < round->planned &&
           round->parcels[round->count]->earlier->answer == ANSWER_TAKEN)
        round->count++;
    return round->count > round->first;
}

static size_t drop_taken(struct backlog *backlog, struct round *round) {
    size_t left = 0, count = round->count;
    bool relented = false;
    for (size_t i = 0; i < count; i++) {
        struct parcel *parcel = round->parcels[i];
        if (parcel->answer == ANSWER_TAKEN) {
            relented |= parcel->standing != PARCEL_SOUND;
            drop(backlog, parcel);
        } else {
            round->parcels[left++] = parcel;
        }
    }
    round->count = left;
    /* A receiver that takes what it refused before has changed, and its old refusals are void. */
    if (relented)
        rate_all(backlog, PARCEL_CONDEMNED, PARCEL_SOUND);
    if (left < count && backlog->doubted)
        rate_all(backlog, PARCEL_DOUBTED, relented ? PARCEL_SOUND : PARCEL_CONDEMNED);
    return count - left;
}

static void judge_refusal(struct backlog *backlog, struct parcel *parcel) {
    bool plainly_large = parcel->standing == PARCEL_DOUBTED && parcel->answer == ANSWER_TOO_LARGE &&
                         parcel->json.size > PLAINLY_LARGE;
    if (parcel->standing != PARCEL_CONDEMNED && !plainly_large) {
        rate(backlog, parcel, PARCEL_DOUBTED);
        return;
    }
    backlog->set_aside(backlog, parcel);
    drop(backlog, parcel);
    backlog->trial = TRIAL_EMPTY;
}

static enum verdict go_on_with_trial(struct backlog *backlog, struct round *round) {
    if (!backlog->doubted)
        backlog->trial = TRIAL_EMPTY;
    bool has_witness = backlog->trial < TRIAL_WITNESS || choose(backlog, PARCEL_SOUND);
    if (has_witness && backlog->trial < TRIAL_END)
        return VERDICT_GO_ON;
    const struct parcel *doubted = choose(backlog, PARCEL_DOUBTED);
    error_set(&round->failure, "event %s is refused (%s), and no later event has been taken",
              cursor_format(doubted->id).text, doubted->cause);
    backlog->trial = TRIAL_EMPTY;
    if (has_witness)
        return VERDICT_REST;
    if (!backlog_is_full(backlog))
        return VERDICT_NO_WITNESS;
    /* No new event can come, so those that were refused must be heard again. */
    rate_all(backlog, PARCEL_DOUBTED, PARCEL_SOUND);
    return VERDICT_REST;
}

enum verdict backlog_settle(struct backlog *backlog, struct round *round, uint64_t *taken) {
    size_t sent = round->count, half = (sent + 1) / 2;
    backlog->trial += backlog->doubted > 0;
    *taken += drop_taken(backlog, round);
    if (round->failure.text[0]) {
        /* Smaller rounds get through a link that is too slow for `timeout`. */
        if (sent > 1)
            backlog->pace = half;
        backlog->trial = TRIAL_EMPTY;
        rate_all(backlog, PARCEL_CONDEMNED, PARCEL_SOUND);
        return VERDICT_REST;
    }
    if (backlog->whole_rounds && round->count > 1) {
        backlog->pace = half;
        return VERDICT_GO_ON;
    }
    if (sent && !round->count && backlog->pace < ROUND_LIMIT)
        backlog->pace *= 2;
    for (size_t i = 0; i < round->count; i++)
        judge_refusal(backlog, round->parcels[i]);
    return go_on_with_trial(backlog, round);
}
