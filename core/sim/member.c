#include "sim/member.h"

#include <inttypes.h>
#include <netinet/in.h>
#include <poll.h>

#include "base/clock.h"
#include "base/memory.h"
#include "wire/pack.h"

/* A member whose socket has not taken this much skips its reports. */
enum { BACKLOG_LIMIT = 16 << 10, SOURCE_ADDRESSES = 250 };

static uint64_t index_of(const struct fleet *fleet, const struct member *member) {
    return (uint64_t)(member - fleet->members);
}

void member_leave(struct fleet *fleet, struct member *member, const char *code) {
    if (member->state == MEMBER_OUT)
        return;
    if (code) {
        tally_error(fleet->tally, slice_text(code), 1);
        fleet->tally->online -= member->state == MEMBER_IN;
    }
    tally_error(fleet->tally, slice_text("unanswered"), member->awaited);
    fleet->awaited -= member->awaited;
    member->state = MEMBER_OUT;
    ev_io_stop(fleet->ev, &member->watcher);
    client_close(&member->client);
}

/* Writes what is queued, and watches for what the connection needs next. */
static void settle(struct fleet *fleet, struct member *member) {
    client_write(&member->client);
    short wanted = client_events(&member->client);
    int events = (wanted & POLLIN ? EV_READ : 0) | (wanted & POLLOUT ? EV_WRITE : 0);
    if (events == (member->watcher.events & (EV_READ | EV_WRITE)))
        return;
    ev_io_stop(fleet->ev, &member->watcher);
    ev_io_modify(&member->watcher, events);
    ev_io_start(fleet->ev, &member->watcher);
}

static void queue_report(struct fleet *fleet, struct member *member, uint32_t sequence) {
    client_send(&member->client,
                (struct native_frame){NATIVE_REQUEST, fleet->plan->report_type, sequence,
                                      buffer_slice(fleet->plan->report)});
    member->awaited++;
    fleet->awaited++;
    fleet->tally->reports++;
}

void member_report(struct fleet *fleet, struct member *member, uint32_t round) {
    if (member->state != MEMBER_IN)
        return;
    if (buffer_size(member->client.output) > BACKLOG_LIMIT) {
        tally_error(fleet->tally, slice_text("not_sent"), 1);
        return;
    }
    queue_report(fleet, member, round);
    settle(fleet, member);
}

static uint64_t *sent_ns(const struct fleet *fleet, const struct member *member,
                         uint32_t sequence) {
    return &fleet->sent_ns[index_of(fleet, member) * fleet->plan->depth + sequence];
}

void member_fill(struct fleet *fleet, struct member *member) {
    if (member->state != MEMBER_IN)
        return;
    uint64_t now_ns = clock_ns();
    for (uint32_t sequence = 0; sequence < fleet->plan->depth; sequence++) {
        *sent_ns(fleet, member, sequence) = now_ns;
        queue_report(fleet, member, sequence);
    }
    settle(fleet, member);
}

/* When the report that this answers was due, or 0 if there is none. */
static uint64_t due_ns(const struct fleet *fleet, const struct member *member,
                       const struct native_frame *reply) {
    const struct fleet_plan *plan = fleet->plan;
    if (!member->awaited || reply->type != plan->report_type)
        return 0;
    if (plan->depth)
        return reply->sequence < plan->depth ? *sent_ns(fleet, member, reply->sequence) : 0;
    uint64_t report = reply->sequence * plan->devices + index_of(fleet, member);
    return report < fleet->scheduled ? fleet_due_ns(fleet, report) : 0;
}

/* Counts an error response by the text after the key "code". */
static void count_refusal(struct tally *tally, struct slice body) {
    struct tape tape = {0};
    struct slice code = slice_text("bad_frame");
    bool sound = !tape_read(&tape, body);
    for (size_t i = 1; sound && i + 1 < tape.count; i += 2) {
        const struct tape_item *key = &tape.items[i], *value = key + 1;
        if (key->kind == TAPE_STR && value->kind == TAPE_STR && slice_is(tape_bytes(key), "code"))
            code = tape_bytes(value);
    }
    tally_error(tally, code, 1);
    tape_release(&tape);
}

static void take_reply(struct fleet *fleet, struct member *member, const struct native_frame *reply,
                       uint64_t now_ns) {
    uint64_t due = due_ns(fleet, member, reply);
    if (!due) {
        member_leave(fleet, member, "bad_frame");
        return;
    }
    member->awaited--;
    fleet->awaited--;
    if (reply->flags & NATIVE_ERROR)
        count_refusal(fleet->tally, reply->body);
    else
        tally_reply(fleet->tally, (now_ns - due) / 1000);
    if (!fleet->plan->depth)
        return;
    *sent_ns(fleet, member, reply->sequence) = fleet->reporting ? now_ns : 0;
    if (fleet->reporting)
        queue_report(fleet, member, reply->sequence);
}

static void admit(struct fleet *fleet, struct member *member) {
    member->state = MEMBER_IN;
    fleet->tally->joined++;
    fleet->tally->online++;
}

static void take_frame(struct fleet *fleet, struct member *member, struct native_frame *frame,
                       uint64_t now_ns) {
    if (frame->flags & NATIVE_REQUEST) {
        fleet->tally->requests += frame->type != NATIVE_PING;
        frame->flags = NATIVE_RESPONSE;
        client_send(&member->client, *frame);
    } else if (!(frame->flags & NATIVE_RESPONSE)) {
        fleet->tally->notifications++;
    } else if (member->state == MEMBER_IN) {
        take_reply(fleet, member, frame, now_ns);
    } else if (frame->flags & NATIVE_ERROR) {
        count_refusal(fleet->tally, frame->body);
        member_leave(fleet, member, NULL);
    } else {
        admit(fleet, member);
    }
}

static void receive(struct fleet *fleet, struct member *member) {
    client_read(&member->client);
    uint64_t now_ns = clock_ns();
    struct native_frame frame;
    struct error error;
    enum client_result result = CLIENT_FRAME;
    while (member->state != MEMBER_OUT &&
           (result = client_take(&member->client, &frame, &error)) == CLIENT_FRAME)
        take_frame(fleet, member, &frame, now_ns);
    if (result == CLIENT_BAD_FRAME || member->client.ended)
        member_leave(fleet, member, result == CLIENT_BAD_FRAME ? "bad_frame" : "closed");
}

static void log_in(struct fleet *fleet, struct member *member) {
    const struct fleet_plan *plan = fleet->plan;
    struct buffer *id = NULL, *body = NULL;
    buffer_append(&id, plan->ids.prefix);
    buffer_printf(&id, "%0*" PRIu64, plan->ids.width, plan->ids.first + index_of(fleet, member));
    buffer_append(&id, plan->ids.suffix);
    pack_map(&body, 2);
    pack_text(&body, "id");
    pack_string(&body, buffer_slice(id));
    pack_text(&body, "secret");
    pack_text(&body, plan->secret);
    client_send(&member->client,
                (struct native_frame){NATIVE_REQUEST, plan->login_type, 0, buffer_slice(body)});
    member->state = MEMBER_LOGGING_IN;
    buffer_release(&id);
    buffer_release(&body);
}

static void on_ready(struct ev_loop *ev, ev_io *watcher, int events) {
    (void)ev;
    struct fleet *fleet = watcher->data;
    struct member *member = CONTAINER_OF(watcher, struct member, watcher);
    if (member->state == MEMBER_CONNECTING) {
        int failure = client_connect_result(&member->client);
        if (failure)
            member_leave(fleet, member, strerrorname_np(failure));
        else if (fleet->plan->login)
            log_in(fleet, member);
        else
            admit(fleet, member);
    } else if (events & EV_READ) {
        receive(fleet, member);
    }
    if (member->state != MEMBER_OUT)
        settle(fleet, member);
}

/* One source address has some 28,000 ports for one target, and loopback has addresses to spare. */
static bool pick_source(const struct address *target, uint64_t index, struct address *source) {
    struct in6_addr ip;
    memcpy(&ip, target->ip, sizeof ip);
    *source = (struct address){0};
    memcpy(source->ip, target->ip, 13);
    source->ip[15] = (uint8_t)(1 + index % SOURCE_ADDRESSES);
    return IN6_IS_ADDR_V4MAPPED(&ip) && target->ip[12] == IN_LOOPBACKNET;
}

void member_join(struct fleet *fleet, struct member *member, uint64_t now_ns) {
    const struct address *target = &fleet->plan->address;
    struct address source;
    bool spread = pick_source(target, index_of(fleet, member), &source);
    int failure = client_begin(&member->client, target, spread ? &source : NULL);
    if (failure) {
        tally_error(fleet->tally, slice_text(strerrorname_np(failure)), 1);
        return;
    }
    member->state = MEMBER_CONNECTING;
    member->began_ns = now_ns;
    ev_io_init(&member->watcher, on_ready, member->client.fd, EV_WRITE);
    member->watcher.data = fleet;
    ev_io_start(fleet->ev, &member->watcher);
}
