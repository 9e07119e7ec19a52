#include "reactor/timeouts.h"

#include "base/memory.h"
#include "reactor/budget.h"
#include "reactor/busy.h"
#include "reactor/connection.h"
#include "reactor/egress.h"
#include "reactor/lane.h"
#include "reactor/stack.h"
#include "reactor/vendor.h"

enum { LINGER_MS = 1000, HALT_MS = 500, EXPIRIES_PER_TURN = 1024 };

static uint32_t now_of(const struct connection *conn) {
    return (uint32_t)reactor_of(conn)->loop.now;
}

static uint32_t *since_of(struct connection *conn, enum timeout timeout) {
    return timeout < TIMEOUT_FIRST_BUSY ? &conn->since[timeout]
                                        : &busy_open(conn)->since[timeout - TIMEOUT_FIRST_BUSY];
}

static bool login_clock_runs(const struct connection *conn) {
    return !conn->pauses && !busy_of(conn)->logins_pending;
}

static bool awaits_rest(const struct connection *conn) {
    return busy_of(conn)->partial || conn->unfinished ||
           (conn->stack && transport_is_unfinished(&conn->stack->transport));
}

/* The clock's limit, or 0 if it is not running. */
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
        return !reading ? 0 : conn->pinged ? it->ping_timeout : it->ping_interval;
    case TIMEOUT_LOGIN:
        if (conn->stage == STAGE_OPENING)
            return login_clock_runs(conn) ? it->handshake_timeout : 0;
        return open && it->needs_login && !conn->logged_in && login_clock_runs(conn)
                   ? it->login_timeout
                   : 0;
    case TIMEOUT_PARTIAL:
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
        return conn->hurried ? it->close_timeout : 0;
    }
}

bool timeouts_keep_busy(const struct connection *conn) {
    for (enum timeout timeout = TIMEOUT_FIRST_BUSY; timeout < TIMEOUT_COUNT; timeout++)
        if (limit_of(conn, timeout))
            return true;
    return false;
}

static uint64_t deadline_of(struct connection *conn, enum timeout timeout) {
    uint32_t limit = limit_of(conn, timeout);
    if (!limit || !connection_has_socket(conn))
        return CLOCK_NEVER;
    uint32_t elapsed = now_of(conn) - *since_of(conn, timeout);
    /* One more, since the clock started somewhere inside its first millisecond. */
    return reactor_of(conn)->loop.now + (elapsed > limit ? 0 : limit - elapsed + 1);
}

static void arm(struct connection *conn, enum timeout timeout) {
    uint64_t deadline = deadline_of(conn, timeout);
    if (deadline == CLOCK_NEVER)
        return;
    if (!wheel_holds(&conn->deadline) || deadline < conn->deadline.deadline)
        wheel_add(&reactor_of(conn)->wheel, &conn->deadline, deadline);
}

static void arm_all(struct connection *conn) {
    for (enum timeout timeout = 0; timeout < TIMEOUT_COUNT; timeout++)
        arm(conn, timeout);
}

/* While the login clock stands still, `since` holds the time that it has run instead. */
static void toggle_login_clock(struct connection *conn) {
    conn->since[TIMEOUT_LOGIN] = now_of(conn) - conn->since[TIMEOUT_LOGIN];
    arm(conn, TIMEOUT_LOGIN);
}

void timeouts_open(struct connection *conn) {
    enum timeout end = conn->busy ? TIMEOUT_COUNT : TIMEOUT_FIRST_BUSY;
    for (enum timeout timeout = 0; timeout < end; timeout++)
        *since_of(conn, timeout) = now_of(conn);
    if (!login_clock_runs(conn))
        conn->since[TIMEOUT_LOGIN] = 0;
    arm_all(conn);
}

void timeouts_start(struct connection *conn, enum timeout timeout) {
    *since_of(conn, timeout) = now_of(conn);
    arm(conn, timeout);
}

void timeouts_frame_read(struct connection *conn) {
    uint32_t now = now_of(conn);
    conn->since[TIMEOUT_READ_IDLE] = conn->since[TIMEOUT_ALL_IDLE] = now;
    conn->since[TIMEOUT_PING] = now;
    if (conn->pinged) {
        conn->pinged = false;
        arm(conn, TIMEOUT_PING);
    }
}

void timeouts_written(struct connection *conn) {
    conn->since[TIMEOUT_ALL_IDLE] = now_of(conn);
    timeouts_start(conn, conn->blocked ? TIMEOUT_WRITE : TIMEOUT_WRITE_IDLE);
}

uint32_t timeouts_silence(const struct connection *conn) {
    return now_of(conn) - conn->since[TIMEOUT_ALL_IDLE];
}

void timeouts_pause_changed(struct connection *conn) {
    if (!busy_of(conn)->logins_pending)
        toggle_login_clock(conn);
    if (conn->pauses)
        return;
    timeouts_start(conn, TIMEOUT_READ_IDLE);
    timeouts_start(conn, TIMEOUT_ALL_IDLE);
    timeouts_start(conn, TIMEOUT_PING);
    timeouts_start(conn, TIMEOUT_PARTIAL);
}

void timeouts_login_pending(struct connection *conn, int change) {
    bool ran = login_clock_runs(conn);
    busy_open(conn)->logins_pending += (uint32_t)change;
    if (ran != login_clock_runs(conn))
        toggle_login_clock(conn);
}

void timeouts_reload(struct connection *conn, const struct listener_config *old) {
    if (conn->stage != STAGE_OPENING && (!old->needs_login || !old->login_timeout))
        conn->since[TIMEOUT_LOGIN] = login_clock_runs(conn) ? now_of(conn) : 0;
    arm_all(conn);
}

/* The script decides what idleness means. */
static void report_idle(struct connection *conn, uint16_t kind) {
    /* Reports must not pile up for a worker that is stuck. */
    if (conn->queued < READ_SIZE || !lane_carries(conn))
        lane_post(conn, (struct message){.kind = MESSAGE_IDLE, .type = kind}, (struct slice){0});
}

static void expire(struct connection *conn, enum timeout timeout) {
    const struct slice unnamed = {0};
    *since_of(conn, timeout) = now_of(conn);
    switch (timeout) {
    case TIMEOUT_READ_IDLE:
        report_idle(conn, IDLE_READ);
        break;
    case TIMEOUT_WRITE_IDLE:
        report_idle(conn, IDLE_WRITE);
        break;
    case TIMEOUT_ALL_IDLE:
        report_idle(conn, IDLE_ALL);
        break;
    case TIMEOUT_PING:
        if (conn->pinged)
            connection_close(conn, REASON_PING_TIMEOUT, unnamed);
        else if (listener_of(conn)->framing)
            stack_ping(conn);
        else
            egress_frame(conn, &(struct native_frame){NATIVE_REQUEST, NATIVE_PING});
        conn->pinged = true;
        break;
    case TIMEOUT_LOGIN:
        connection_close(
            conn, conn->stage == STAGE_OPEN ? REASON_LOGIN_TIMEOUT : REASON_HANDSHAKE_TIMEOUT,
            unnamed);
        break;
    case TIMEOUT_PARTIAL:
        if (conn->unfinished)
            vendor_stall(conn);
        else
            connection_close(conn, REASON_PARTIAL_TIMEOUT, unnamed);
        break;
    case TIMEOUT_SLOW_READER:
        connection_drop(conn, REASON_SLOW_READER);
        break;
    default: /* a closing connection already has its reason */
        connection_drop(conn, REASON_WRITE_TIMEOUT);
    }
}

void timeouts_run(struct reactor *reactor) {
    uint64_t now = reactor->loop.now;
    wheel_advance(&reactor->wheel, now);
    struct wheel_entry *due;
    for (int i = 0; i < EXPIRIES_PER_TURN && (due = wheel_take(&reactor->wheel)); i++) {
        struct connection *conn = CONTAINER_OF(due, struct connection, deadline);
        for (enum timeout timeout = 0; timeout < TIMEOUT_COUNT; timeout++)
            if (deadline_of(conn, timeout) <= now)
                expire(conn, timeout);
        arm_all(conn);
        budget_weigh(conn);
    }
}
