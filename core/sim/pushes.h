/* Commands and broadcasts that a fleet has the gateway send to it, through the HTTP API. */
#pragma once

#include "sim/state.h"

/* Calls are due from `start_ns` on. All of these do nothing if the plan has no pushes. */
void pushes_open(struct fleet *fleet, uint64_t start_ns);

/* Counts what is left as errors. */
void pushes_close(struct fleet *fleet);

/* Makes the calls that are due, but none that is due from `end_ns` on. Returns when it is needed
 * next, which is CLOCK_NEVER only once nothing is left to call or to wait for. */
uint64_t pushes_turn(struct fleet *fleet, uint64_t now_ns, uint64_t end_ns);

/* Something has arrived unasked, which during a broadcast is taken for it. */
void pushes_arrive(struct fleet *fleet, struct member *member, uint64_t now_ns);

/* The broadcast need not wait for this member. */
void pushes_excuse(struct fleet *fleet, struct member *member);
