#include "reactor/timeouts.h"

#include "presence/last_heard.h"
#include "reactor/admission.h"

enum { LINGER_MS = 1000, HALT_MS = 500 };

/* On a shared port, first bytes that are followed by this much silence are judged as they are. */
enum { QUIET_MS = 2000 };

/* The login clock stands still for only this many login frames, or a stranger could keep it
 * stopped by sending one after another. */
enum { LOGIN_TRIES = 3 };

static uint32_t now_of(const struct connection *conn) {
    return (uint32_t)reactor_of(conn)->loop.now;
}

static uint32_t *since_of(struct connection *conn, enum timeout timeout) {
    return timeout < TIMEOUT_FIRST_BUSY ? &conn->since[timeout]
                                        : &busy_open(conn)->since[timeout - TIMEOUT_FIRST_BUSY];
}

/* Returns whether a stranger is waiting for the gateway. */
static bool is_kept_waiting(const struct connection *conn) {
    if (conn->logged_in || conn->pauses & (PAUSE_OUTPUT | PAUSE_RATE))
        return false;
    if (busy_of(conn)->logins_pending)
        return conn->login_tries < LOGIN_TRIES;
    return conn->pauses & PAUSE_OPENING || (conn->pauses && !conn->has_sent);
}

static uint32_t login_limit(const struct connection *conn) {
    const struct listener_config *it = listener_of(conn);
    if (conn->logged_in || conn->login_clock_stopped || conn->deciding || conn->has_close_deadline)
        return 0;
    if (conn->stage == STAGE_OPENING)
        return conn->choosing ? it->login_timeout : it->handshake_timeout;
    /* The clock runs on after a FIN, or a stranger could stay by reading slowly. */
    return it->needs_login && (conn->stage == STAGE_OPEN || conn->blocked) ? it->login_timeout : 0;
}

static bool awaits_rest(const struct connection *conn) {
    return conn->unfinished || (conn->stack && transport_is_unfinished(&conn->stack->transport));
}

static uint32_t choice_limit(const struct connection *conn) {
    const struct choice *choice = busy_of(conn)->choice;
    uint32_t partial = listener_of(conn)->partial_timeout;
    if (!choice || !choice->input || choice->is_asking || conn->pauses)
        return 0;
    return choice->is_quiet || (partial && partial < QUIET_MS) ? partial : QUIET_MS;
}

/* Returns 0 if the clock is not running. */
static uint32_t limit_of(const struct connection *conn, enum timeout timeout) {
    const struct listener_config *it = listener_of(conn);
    bool open = conn->stage == STAGE_OPEN && !conn->deciding;
    /* When we stopped reading, the silence is ours and not the device's. */
    bool reading = open && !conn->pauses;
    switch (timeout) {
    case TIMEOUT_READ_IDLE:
        return !reading ? 0 : conn->own_idle ? conn->idle_ms : it->idle_timeout;
    case TIMEOUT_WRITE_IDLE:
        return open && !conn->blocked ? it->write_idle_timeout : 0;
    case TIMEOUT_ALL_IDLE:
        return reading ? it->all_idle_timeout : 0;
    case TIMEOUT_PING:
        if (!reading)
            return 0;
        return conn->pinged && it->ping_timeout ? it->ping_timeout : it->ping_interval;
    case TIMEOUT_LOGIN:
        return login_limit(conn);
    case TIMEOUT_PARTIAL:
        if (conn->choosing)
            return choice_limit(conn);
        return reading && awaits_rest(conn) ? it->partial_timeout : 0;
    case TIMEOUT_WRITE:
        return conn->blocked ? it->write_timeout : 0;
    case TIMEOUT_SLOW_READER:
        return conn->pauses & PAUSE_OUTPUT ? it->slow_reader_timeout : 0;
    default:
        if (reactor_of(conn)->halted)
            return HALT_MS;
        if (conn->stage == STAGE_LINGERING)
            return it->close_timeout < LINGER_MS ? it->close_timeout : LINGER_MS;
        return conn->has_close_deadline ? it->close_timeout : 0;
    }
}

bool timeouts_keep_busy(const struct connection *conn) {
    for (enum timeout timeout = TIMEOUT_FIRST_BUSY; timeout < TIMEOUT_COUNT; timeout++)
        if (limit_of(conn, timeout))
            return true;
    return false;
}

uint64_t timeouts_deadline(struct connection *conn, enum timeout timeout) {
    uint32_t limit = limit_of(conn, timeout);
    if (!limit || !connection_has_socket(conn))
        return CLOCK_NEVER;
    uint32_t elapsed = now_of(conn) - *since_of(conn, timeout);
    /* The clock started somewhere inside its first millisecond, so we add one. */
    return reactor_of(conn)->loop.now + (elapsed > limit ? 0 : limit - elapsed + 1);
}

static void arm(struct connection *conn, enum timeout timeout) {
    uint64_t deadline = timeouts_deadline(conn, timeout);
    if (deadline == CLOCK_NEVER)
        return;
    if (!wheel_holds(&conn->deadline) || deadline < conn->deadline.deadline)
        wheel_add(&reactor_of(conn)->wheel, &conn->deadline, deadline);
}

void timeouts_arm(struct connection *conn) {
    for (enum timeout timeout = 0; timeout < TIMEOUT_COUNT; timeout++)
        arm(conn, timeout);
}

/* While the login clock stands still, `since` holds the time that it has run instead. */
void timeouts_review_login(struct connection *conn) {
    if (is_kept_waiting(conn) == conn->login_clock_stopped)
        return;
    conn->login_clock_stopped = !conn->login_clock_stopped;
    conn->since[TIMEOUT_LOGIN] = now_of(conn) - conn->since[TIMEOUT_LOGIN];
    arm(conn, TIMEOUT_LOGIN);
    admission_review(conn);
}

void timeouts_open(struct connection *conn) {
    enum timeout end = conn->busy ? TIMEOUT_COUNT : TIMEOUT_FIRST_BUSY;
    for (enum timeout timeout = 0; timeout < end; timeout++)
        *since_of(conn, timeout) = now_of(conn);
    if (conn->login_clock_stopped)
        conn->since[TIMEOUT_LOGIN] = 0;
    timeouts_arm(conn);
}

void timeouts_start(struct connection *conn, enum timeout timeout) {
    *since_of(conn, timeout) = now_of(conn);
    arm(conn, timeout);
}

void timeouts_frame_read(struct connection *conn) {
    uint32_t now = now_of(conn);
    conn->since[TIMEOUT_READ_IDLE] = conn->since[TIMEOUT_ALL_IDLE] = now;
    conn->since[TIMEOUT_PING] = now;
    const struct reactor *reactor = reactor_of(conn);
    if (conn->logged_in)
        last_heard_set(reactor->bus->last_heard, handle_of(conn), ev_now(reactor->loop.ev));
    if (conn->pinged) {
        conn->pinged = false;
        arm(conn, TIMEOUT_PING);
    }
    if (conn->is_stranger)
        admission_frame_read(conn);
}

void timeouts_written(struct connection *conn) {
    conn->since[TIMEOUT_ALL_IDLE] = now_of(conn);
    timeouts_start(conn, conn->blocked ? TIMEOUT_WRITE : TIMEOUT_WRITE_IDLE);
    if (conn->blocked)
        arm(conn, TIMEOUT_LOGIN);
}

void timeouts_login_pending(struct connection *conn, int change) {
    busy_open(conn)->logins_pending += (uint32_t)change;
    if (change < 0 && conn->login_tries < LOGIN_TRIES)
        conn->login_tries++;
    timeouts_review_login(conn);
}

/* The device chooses how long its reply takes. */
void timeouts_device_asked(struct connection *conn) {
    conn->login_tries = LOGIN_TRIES;
    timeouts_review_login(conn);
}

void timeouts_reload(struct connection *conn, const struct listener_config *old) {
    if (conn->stage != STAGE_OPENING && (!old->needs_login || !old->login_timeout))
        conn->since[TIMEOUT_LOGIN] = conn->login_clock_stopped ? 0 : now_of(conn);
    timeouts_arm(conn);
}

/* Each clock is saved as the time that it has run, so the pause counts against no device. */
void timeouts_save(struct connection *conn, struct saved map) {
    enum timeout end = conn->busy ? TIMEOUT_COUNT : TIMEOUT_FIRST_BUSY;
    pack_array(save_field(map, "clocks"), end);
    for (enum timeout timeout = 0; timeout < end; timeout++) {
        bool stands = timeout == TIMEOUT_LOGIN && conn->login_clock_stopped;
        uint32_t since = *since_of(conn, timeout);
        pack_uint32(map.out, stands ? since : now_of(conn) - since);
    }
    save_flag(map, "pinged", conn->pinged);
    save_flag(map, "own_idle", conn->own_idle);
    save_number(map, "idle_ms", conn->idle_ms);
    save_number(map, "login_tries", conn->login_tries);
    save_number(map, "logins_pending", busy_of(conn)->logins_pending);
    save_number(map, "last_heard",
                last_heard_get(reactor_of(conn)->bus->last_heard, handle_of(conn)));
}

void timeouts_restore(struct connection *conn, const struct tape_item *saved) {
    enum timeout timeout = 0;
    EACH_SAVED (saved, "clocks", run)
        if (timeout < TIMEOUT_COUNT)
            *since_of(conn, timeout++) = now_of(conn) - (uint32_t)saved_item_number(run);
    conn->pinged = saved_flag(saved, "pinged");
    conn->own_idle = saved_flag(saved, "own_idle");
    conn->idle_ms = (uint32_t)saved_number(saved, "idle_ms");
    conn->login_tries = saved_number(saved, "login_tries") & LOGIN_TRIES;
    uint64_t pending = saved_number(saved, "logins_pending"),
             heard = saved_number(saved, "last_heard");
    if (pending)
        busy_open(conn)->logins_pending = (uint32_t)pending;
    if (heard)
        last_heard_set(reactor_of(conn)->bus->last_heard, handle_of(conn),
                       (double)(heard + 1) / 1000);
}
