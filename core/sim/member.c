#include "sim/member.h"

#include <netinet/in.h>
#include <openssl/ssl.h>
#include <poll.h>

#include "base/backoff.h"
#include "base/clock.h"
#include "base/memory.h"
#include "sim/pushes.h"
#include "sim/reports.h"

enum { SOURCE_ADDRESSES = 250, FIRST_REST_MS = 200, LONGEST_REST_MS = 10000 };

/* A slow member moves its bytes in so many steps a second. A slow reader's socket holds little, so
 * that the gateway soon feels it. */
enum { SLOW_STEPS = 10, SLOW_RECEIVE_BUFFER = 4096 };

static void set_alarm(struct fleet *fleet, struct member *member, uint64_t after_ms) {
    wheel_add(&fleet->alarms, &member->alarm, clock_ms() + after_ms);
}

/* Returns how many replies it still awaited. */
static uint64_t disconnect(struct fleet *fleet, struct member *member) {
    wheel_remove(&member->alarm);
    if (member->state == MEMBER_OUT)
        return 0;
    fleet->online -= member_is_online(member);
    member->state = MEMBER_OUT;
    pushes_excuse(fleet, member);
    if (fleet->plan->resume && member->link.client.tls)
        secure_keep_session(member->link.client.tls, &member->session);
    ev_io_stop(fleet->ev, &member->watcher);
    if (fleet->plan->carrier->close)
        fleet->plan->carrier->close(&member->link);
    client_close(&member->link.client);
    return reports_forget(fleet, member);
}

void member_dismiss(struct fleet *fleet, struct member *member) {
    tally_error(fleet->tally, slice_text("unanswered"), disconnect(fleet, member));
}

static void come_back_later(struct fleet *fleet, struct member *member) {
    if (member->return_ms)
        wheel_add(&fleet->alarms, &member->alarm, member->return_ms);
    else
        set_alarm(fleet, member, backoff_ms(FIRST_REST_MS, LONGEST_REST_MS, member->failures));
}

/* With `reconnect`, a first join is tried again until its time is over, and others for ever. */
static void fail_to_join(struct fleet *fleet, struct member *member, struct slice code) {
    const struct plan *plan = fleet->plan;
    bool again = member->has_joined ||
                 (plan->reconnect && clock_ns() < member->due_ns + plan->timeout_ms * NS_PER_MS);
    if (!again) {
        tally_error(fleet->tally, code, 1); /* first, since the code may lie in the input */
        fleet->joining--;
    }
    disconnect(fleet, member);
    if (!again)
        return;
    fleet->tally->window.retries++;
    if (member->failures < UINT8_MAX)
        member->failures++;
    come_back_later(fleet, member);
}

/* A close is no error if the device was told of it and will be back, or was slow on purpose. */
static void lose(struct fleet *fleet, struct member *member, const char *code) {
    struct tally *tally = fleet->tally;
    if (!member_is_online(member)) {
        fail_to_join(fleet, member, slice_text(code));
        return;
    }
    bool is_close = !strcmp(code, "closed");
    if (is_close && member->state == MEMBER_PARTING && fleet->plan->reconnect)
        tally->window.lost += disconnect(fleet, member);
    else if (is_close && member->pace != MEMBER_PROMPT)
        tally->slow_closed++;
    else
        tally_error(tally, slice_text(code), 1);
    member_dismiss(fleet, member);
    if (fleet->plan->reconnect)
        come_back_later(fleet, member);
}

static void watch(struct fleet *fleet, struct member *member, int events) {
    if (events == (member->watcher.events & (EV_READ | EV_WRITE)))
        return;
    ev_io_stop(fleet->ev, &member->watcher);
    ev_io_modify(&member->watcher, events);
    if (events)
        ev_io_start(fleet->ev, &member->watcher);
}

/* Writes what is queued, and watches for what the connection needs next. The slow half of a
 * connection goes by the alarm instead. */
static void settle(struct fleet *fleet, struct member *member) {
    struct client *client = &member->link.client;
    if (member->state < MEMBER_OPENING)
        return;
    if (!client->write_limit)
        client_write(client);
    if (client->has_datagrams && client->failure) { /* no close will follow */
        lose(fleet, member, strerrorname_np(client->failure));
        return;
    }
    short wanted = client_events(client);
    watch(fleet, member,
          (wanted & POLLIN && !client->read_limit ? EV_READ : 0) |
              (wanted & POLLOUT && !client->write_limit ? EV_WRITE : 0));
}

void member_report(struct fleet *fleet, struct member *member, uint64_t count, uint64_t due_ns) {
    reports_queue(fleet, member, count, due_ns);
    settle(fleet, member);
}

static uint32_t slow_step(const struct plan *plan) {
    return (uint32_t)((plan->slow_rate + SLOW_STEPS - 1) / SLOW_STEPS);
}

static void admit(struct fleet *fleet, struct member *member) {
    const struct plan *plan = fleet->plan;
    uint64_t now_ns = clock_ns();
    if (member->has_joined) {
        fleet->tally->window.rejoins++;
    } else {
        latencies_add(&fleet->tally->join.joins, (now_ns - member->due_ns) / 1000);
        fleet->joining--;
    }
    fleet->online++;
    member->state = member->return_ms ? MEMBER_PARTING : MEMBER_IN;
    member->has_joined = true;
    member->failures = 0;
    member->link.client.read_limit = member->pace == MEMBER_READS_SLOWLY ? slow_step(plan) : 0;
    member->link.client.write_limit = member->pace == MEMBER_WRITES_SLOWLY ? slow_step(plan) : 0;
    wheel_remove(&member->alarm);
    if (member->pace != MEMBER_PROMPT)
        set_alarm(fleet, member, 0);
    else if (plan->drop_every_ms)
        set_alarm(fleet, member, plan->drop_every_ms * arc4random_uniform(2001) / 1000);
    if (fleet->reporting)
        reports_queue(fleet, member, plan->depth, now_ns);
}

static void log_in(struct fleet *fleet, struct member *member) {
    const struct plan *plan = fleet->plan;
    if (!plan->login) {
        admit(fleet, member);
        return;
    }
    member->state = MEMBER_LOGGING_IN;
    plan->dialect->log_in(plan, member_number(fleet, member), member_outlet(fleet, member));
    member_send(fleet, member);
}

/* False if the frame is out of place. */
static bool heed(struct fleet *fleet, struct member *member, enum heard_kind kind,
                 const struct hearing *hearing, uint64_t now_ns) {
    struct tally_window *window = &fleet->tally->window;
    switch (kind) {
    case HEARD_REPLY:
    case HEARD_REFUSAL:
        if (hearing->logged_in)
            return reports_answer(fleet, member, kind, hearing, now_ns);
        if (kind == HEARD_REPLY)
            admit(fleet, member);
        else
            fail_to_join(fleet, member, hearing->body);
        return true;
    case HEARD_REQUEST:
    case HEARD_NOTIFICATION:
        ++*(kind == HEARD_REQUEST ? &window->requests : &window->notifications);
        pushes_arrive(fleet, member, now_ns);
        return true;
    case HEARD_GOAWAY:
        window->goaways++;
        member->return_ms = now_ns / NS_PER_MS + hearing->retry_after_ms;
        if (member->state == MEMBER_IN)
            member->state = MEMBER_PARTING;
        return true;
    default:
        return kind != HEARD_FAULT;
    }
}

/* Takes every whole frame in `*input`. A quiet device owns no buffer. */
static void hear(struct fleet *fleet, struct member *member, struct buffer **input,
                 uint64_t now_ns) {
    struct hearing hearing = {fleet->plan, .answer = member_outlet(fleet, member)};
    struct slice rest = buffer_slice(*input);
    for (enum heard_kind kind = HEARD_CHATTER;
         rest.size && kind != HEARD_NOTHING && member->state != MEMBER_OUT;) {
        hearing.logged_in = member_is_online(member);
        kind = fleet->plan->dialect->hear(&hearing, &rest);
        member_send(fleet, member);
        if (!heed(fleet, member, kind, &hearing, now_ns))
            lose(fleet, member, "bad_frame");
    }
    if (*input && rest.size)
        (*input)->start = (*input)->end - rest.size;
    else
        buffer_release(input);
    buffer_release(&hearing.scratch);
}

static void unwrap(struct fleet *fleet, struct member *member, uint64_t now_ns) {
    struct link *link = &member->link;
    const char *code;
    for (enum carrier_result result;
         member->state != MEMBER_OUT &&
         (result = fleet->plan->carrier->receive(link, &code)) != CARRIER_WAIT;) {
        if (result == CARRIER_OPENED)
            log_in(fleet, member);
        else if (result == CARRIER_MESSAGE)
            hear(fleet, member, &link->plain, now_ns);
        else
            lose(fleet, member, code);
    }
    if (!buffer_size(link->client.input))
        buffer_release(&link->client.input);
}

/* One read, and one look at the clock for all that it brings. */
static void receive(struct fleet *fleet, struct member *member) {
    struct client *client = &member->link.client;
    client_read(client);
    if (fleet->plan->carrier->receive)
        unwrap(fleet, member, clock_ns());
    else
        hear(fleet, member, &client->input, clock_ns());
    if (member->state != MEMBER_OUT && client->ended)
        lose(fleet, member,
             client->has_datagrams && client->failure ? strerrorname_np(client->failure)
                                                      : "closed");
}

static void open_carrier(struct fleet *fleet, struct member *member) {
    member->state = MEMBER_OPENING;
    if (fleet->plan->carrier->open)
        fleet->plan->carrier->open(&member->link, fleet->plan, member_number(fleet, member));
    else
        log_in(fleet, member);
}

static void shake_hands(struct fleet *fleet, struct member *member) {
    SSL *tls = member->link.client.tls;
    const char *fault = secure_step(tls);
    if (fault) {
        if (!fleet->has_complained)
            fprintf(stderr, "moongate bench: a TLS handshake failed: %s\n", fault);
        fleet->has_complained = true;
        lose(fleet, member, "tls_handshake");
    } else if (!SSL_is_init_finished(tls)) {
        watch(fleet, member, SSL_want_write(tls) ? EV_WRITE : EV_READ);
    } else {
        struct tally_join *join = &fleet->tally->join;
        join->handshakes++;
        join->resumed += member->session && SSL_session_reused(tls);
        join->tls_version = SSL_get_version(tls);
        join->cipher = SSL_get_cipher_name(tls);
        open_carrier(fleet, member);
    }
}

static void take_connection(struct fleet *fleet, struct member *member) {
    struct client *client = &member->link.client;
    int failure = client_connect_result(client);
    if (failure)
        lose(fleet, member, strerrorname_np(failure));
    else if (!fleet->plan->tls)
        open_carrier(fleet, member);
    else if ((client->tls = secure_begin(fleet->plan->tls, client->fd, member->session)))
        member->state = MEMBER_SECURING;
    else
        lose(fleet, member, "tls_handshake");
}

static void on_ready(struct ev_loop *ev, ev_io *watcher, int events) {
    (void)ev;
    struct fleet *fleet = watcher->data;
    struct member *member = CONTAINER_OF(watcher, struct member, watcher);
    if (member->state == MEMBER_CONNECTING)
        take_connection(fleet, member);
    else if (member->state != MEMBER_SECURING && events & EV_READ)
        receive(fleet, member);
    if (member->state == MEMBER_SECURING)
        shake_hands(fleet, member);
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

static void connect_member(struct fleet *fleet, struct member *member) {
    const struct plan *plan = fleet->plan;
    struct address source;
    struct client_route route = {
        .to = &plan->address,
        .from = pick_source(&plan->address, member_number(fleet, member), &source) ? &source : NULL,
        .has_datagrams = plan->carrier->has_datagrams,
        .receive_buffer = member->pace == MEMBER_READS_SLOWLY ? SLOW_RECEIVE_BUFFER : 0,
    };
    member->return_ms = 0;
    int failure = client_begin(&member->link.client, route);
    if (failure) {
        lose(fleet, member, strerrorname_np(failure));
        return;
    }
    member->state = MEMBER_CONNECTING;
    set_alarm(fleet, member, plan->timeout_ms);
    ev_io_init(&member->watcher, on_ready, member->link.client.fd, EV_WRITE);
    member->watcher.data = fleet;
    ev_io_start(fleet->ev, &member->watcher);
}

void member_join(struct fleet *fleet, struct member *member, uint64_t due_ns) {
    const struct plan *plan = fleet->plan;
    uint64_t number = member_number(fleet, member);
    *member = (struct member){
        .session = member->session,
        .due_ns = due_ns,
        /* Far apart, so that a body does not come again while the gateway remembers it. */
        .next_body = (uint32_t)(number * plan->bodies.count / plan->devices),
        .pace = number < plan->slow_readers                        ? MEMBER_READS_SLOWLY
                : number < plan->slow_readers + plan->slow_writers ? MEMBER_WRITES_SLOWLY
                                                                   : MEMBER_PROMPT,
    };
    fleet->joining++;
    connect_member(fleet, member);
}

static void trickle(struct fleet *fleet, struct member *member) {
    set_alarm(fleet, member, slow_step(fleet->plan) * UINT64_C(1000) / fleet->plan->slow_rate);
    if (member->pace == MEMBER_READS_SLOWLY)
        receive(fleet, member);
    else
        client_write(&member->link.client);
    settle(fleet, member);
}

/* With a reset, as when a modem restarts: the gateway gets no goodbye. */
static void drop(struct fleet *fleet, struct member *member) {
    setsockopt(member->link.client.fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
               sizeof(struct linger));
    fleet->tally->window.drops++;
    fleet->tally->window.lost += disconnect(fleet, member);
    come_back_later(fleet, member);
}

void member_wake(struct fleet *fleet, struct member *member) {
    if (member->state == MEMBER_OUT)
        connect_member(fleet, member);
    else if (!member_is_online(member))
        lose(fleet, member, "join_timeout");
    else if (member->pace != MEMBER_PROMPT)
        trickle(fleet, member);
    else
        drop(fleet, member);
}
