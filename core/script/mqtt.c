/* What an MQTT session needs beyond a vendor protocol. */
#include "bus/subscription.h"
#include "script/fleet_ffi.h"
#include "script/mqtt_ffi.h"
#include "script/state.h"

uint32_t script_max_frame(struct script *script, uint32_t slot) {
    return (uint32_t)session_listener(script, session_at(script, slot))->max_frame;
}

uint32_t script_idle_timeout(struct script *script, uint32_t slot) {
    return session_listener(script, session_at(script, slot))->idle_timeout;
}

void script_subscribe(struct script *script, uint32_t slot, const char *filter, uint8_t version,
                      uint32_t max_packet, bool wanted) {
    struct subscription head = {.version = version, .max_packet = max_packet};
    buffer_clear(script->scratch);
    buffer_append(&script->scratch, slice_of(&head, sizeof head));
    buffer_append(&script->scratch, slice_text(filter));
    struct slice name = buffer_slice(script->scratch);
    script_join(script, slot, (const char *)name.bytes, name.size, wanted);
}
