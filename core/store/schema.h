/* The tables of the store's file. docs/store.md describes those of the events.
 *
 * Times are milliseconds. An event's is Unix time. The others go by the steady clock
 * (steady_clock.h), and a command's `expires` by that clock plus the `downtime` of reboots.
 *
 *     batches        `bytes` is the size of all records ever stored, up to and with this batch's
 *     epochs         their events' time is their steady time plus `offset`
 *     gaps           the damaged events `after` a number, up to `last`
 *     sessions       those that are open
 *     sinks          the last number that each has confirmed
 *     sink_progress  a sink's rewinds, the cursors of its devices, and its driver's notes
 *     set_aside      a copy of the event; `unwanted` has its topic if it had no subscriber
 *     commands       `deferred` if it was answered with 202, `ready` if only a job's rate holds it
 *     jobs           `stopped` is the state in which its queued commands end, or 0
 *     job_devices    the ids that a job has yet to select, each ending in NUL
 *     job_filters    the same as a filter, and the id `after` which it goes on */
#pragma once

#include "io/db.h"

enum { SCHEMA_APPLICATION_ID = 0x4d477374, SCHEMA_VERSION = 2 };

/* Brings a file of that format up to SCHEMA_VERSION, in the caller's transaction. An empty file has
 * format 0. No step reads or rewrites the events, so a large file takes no longer than a small. */
void schema_migrate(struct db *db, uint64_t version);
