/* Publishing, as Lua calls it. */
#pragma once

#include "script/ffi.h"

#pragma GCC visibility push(default)

/* Adds an event with the data from `vm_pack` to the draft, or starts a new draft with it. Returns
 * NULL, or why it cannot be stored. */
const char *script_draft_event(struct script *script, bool first, unsigned listener,
                               const char *tenant, size_t tenant_size, const char *device,
                               size_t device_size, const char *topic, size_t topic_size);

/* These send the draft to the store, and return NULL or why it takes nothing now. */
const char *script_publish(struct script *script, uint32_t ticket);
const char *script_emit(struct script *script, bool is_error);

/* These are for events that are offered again after a refusal, also with saved values. Only the
 * next offer may use the store's reserve. One that was too large would not fit an empty store. */
void script_set_draft(struct script *script, const char *records, size_t size);
void script_use_reserve(struct script *script);
bool script_was_too_large(struct script *script);

/* Whether so much has been emitted that the draft should be waited for, if the caller can wait. */
bool script_emit_should_wait(struct script *script);

enum store_state { STORE_STATE_READY, STORE_STATE_RETRYING, STORE_STATE_REFUSING };

/* Returns the `enum store_state` for that device's next event. The id may be empty. */
int script_store_state(struct script *script, const char *device, size_t device_size);

/* Whether the store is too far behind to record another login. */
bool script_store_is_jammed(struct script *script);

/* Returns the job's frame as it came over the wire, also after a wait, until the next call. */
const char *script_frame_bytes(struct script *script, size_t *size);

/* These are for `keep_frames`; see bus/kept_frames.h. `script_begin_frames` takes its map from
 * `vm_pack`. `bytes` are a frame of `frame_size` and then its request, and it came `age` ms ago.
 * `script_keep_frame` returns false if the store is too far behind. */
void script_begin_frames(struct script *script, double connection);
bool script_keep_frame(struct script *script, double connection, double age, double seconds,
                       uint8_t flags, const char *bytes, size_t size, size_t frame_size);
void script_end_frames(struct script *script, double connection);

#pragma GCC visibility pop
