/* The life of one device: it joins, may lose its connection, and may come back. */
#pragma once

#include "sim/state.h"

/* Begins a first join, which was due at that time. */
void member_join(struct fleet *fleet, struct member *member, uint64_t due_ns);

/* Sends `count` reports that were due at that time. */
void member_report(struct fleet *fleet, struct member *member, uint64_t count, uint64_t due_ns);

/* Its alarm is due. */
void member_wake(struct fleet *fleet, struct member *member);

/* Closes the connection until the next `member_join`. It keeps its TLS session. */
void member_dismiss(struct fleet *fleet, struct member *member);
