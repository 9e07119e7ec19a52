#include "sim/reports.h"

/* Past these, reports are skipped: bytes that a socket has not taken, and replies awaited by one
 * device (MQTT has no more sequences) and by all. */
enum { BACKLOG_LIMIT = 16 << 10, MEMBER_LIMIT = UINT16_MAX, FLEET_LIMIT = 10 * 1000 * 1000 };

struct report {
    uint64_t due_ns;
    uint32_t sequence, body;
};

size_t reports_awaited(const struct member *member) {
    return buffer_size(member->awaited) / sizeof(struct report);
}

static void queue(struct fleet *fleet, struct member *member, uint64_t due_ns) {
    const struct plan *plan = fleet->plan;
    member->sequence = member->sequence < plan->dialect->last_sequence ? member->sequence + 1 : 1;
    struct report report = {due_ns, member->sequence, member->next_body};
    if (++member->next_body == plan->bodies.count)
        member->next_body = 0;
    buffer_append(&member->awaited, slice_of(&report, sizeof report));
    plan->dialect->report(plan, report.sequence, plan->bodies.items[report.body],
                          member_outlet(fleet, member));
    member_send(fleet, member);
    fleet->awaited += member->pace == MEMBER_PROMPT;
    fleet->tally->window.reports += member->pace == MEMBER_PROMPT;
}

void reports_queue(struct fleet *fleet, struct member *member, uint64_t count, uint64_t due_ns) {
    uint64_t faults = member->pace == MEMBER_PROMPT ? count : 0;
    if (member->state != MEMBER_IN)
        fleet->tally->window.missed += faults;
    else if (buffer_size(member->link.client.output) > BACKLOG_LIMIT ||
             reports_awaited(member) + count > MEMBER_LIMIT || fleet->awaited + count > FLEET_LIMIT)
        tally_error(fleet->tally, slice_text("not_sent"), faults);
    else
        while (count--)
            queue(fleet, member, due_ns);
}

/* Removes the report of that sequence, and returns how many are older, or SIZE_MAX. */
static size_t take_report(const struct plan *plan, struct member *member, uint32_t sequence,
                          struct report *report) {
    size_t count = reports_awaited(member), at = 0;
    if (!count)
        return SIZE_MAX;
    struct report *reports = (void *)(member->awaited->bytes + member->awaited->start);
    while (plan->dialect->last_sequence && reports[at].sequence != sequence)
        if (++at == count)
            return SIZE_MAX;
    *report = reports[at];
    if (at)
        memmove(reports + 1, reports, at * sizeof *reports);
    member->awaited->start += sizeof *reports;
    if (count == 1)
        buffer_clear(member->awaited);
    return at;
}

/* Most replies repeat one that has passed, and cost only a comparison of bytes. */
static bool is_expected(struct fleet *fleet, const struct report *report, struct slice body) {
    const struct plan *plan = fleet->plan;
    if (!plan->expected.count)
        return true;
    size_t which = plan->expected.count > 1 ? report->body : 0;
    struct buffer **approved = &fleet->approved[which];
    if (*approved && slice_equal(buffer_slice(*approved), body))
        return true;
    if (!plan->dialect->meets(plan->expected.items[which], body))
        return false;
    buffer_clear(*approved);
    buffer_append(approved, body);
    return true;
}

bool reports_answer(struct fleet *fleet, struct member *member, enum heard_kind kind,
                    const struct hearing *reply, uint64_t now_ns) {
    struct tally *tally = fleet->tally;
    struct report report;
    size_t older = take_report(fleet->plan, member, reply->sequence, &report);
    if (older == SIZE_MAX)
        return false;
    if (member->pace == MEMBER_PROMPT) {
        fleet->awaited--;
        tally->window.last_ns = now_ns;
    }
    if (kind == HEARD_REFUSAL && member->state == MEMBER_PARTING && slice_is(reply->body, "busy"))
        tally->window.refused++; /* it crossed the goaway */
    else if (kind == HEARD_REFUSAL)
        tally_error(tally, reply->body, 1);
    else if (older && !fleet->plan->any_order)
        tally_error(tally, slice_text("out_of_order"), 1);
    else if (!is_expected(fleet, &report, reply->body))
        tally_error(tally, slice_text("wrong_body"), 1);
    else if (member->pace == MEMBER_PROMPT)
        latencies_add(&tally->window.replies, (now_ns - report.due_ns) / 1000);
    else
        tally->window.slow_replies++;

    if (fleet->plan->depth && fleet->reporting && member->state == MEMBER_IN)
        queue(fleet, member, now_ns);
    else if (!buffer_size(member->awaited))
        buffer_release(&member->awaited);
    return true;
}

uint64_t reports_forget(struct fleet *fleet, struct member *member) {
    uint64_t count = member->pace == MEMBER_PROMPT ? reports_awaited(member) : 0;
    fleet->awaited -= count;
    buffer_release(&member->awaited);
    return count;
}
