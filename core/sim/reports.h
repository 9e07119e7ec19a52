/* A device's reports, and the checks of their replies. Frames are queued here, not written. */
#pragma once

#include "sim/state.h"

/* Queues `count` reports that were due at that time, or counts why they cannot go. */
void reports_queue(struct fleet *fleet, struct member *member, uint64_t count, uint64_t due_ns);

/* Takes a reply or a refusal, and in a closed loop queues the next report. False if it answers
 * none. */
bool reports_answer(struct fleet *fleet, struct member *member, enum heard_kind kind,
                    const struct hearing *reply, uint64_t now_ns);

/* Gives up on the member's replies, and returns how many it had still awaited. */
uint64_t reports_forget(struct fleet *fleet, struct member *member);

size_t reports_awaited(const struct member *member);
