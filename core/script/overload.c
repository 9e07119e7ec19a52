/* A full worker. Full is measured in time, as how long a frame has waited for its handler: a count
 * of bytes means milliseconds for one script and minutes for another, and says nothing of a handler
 * that waits. Giving up the frames that are too old also bounds how long recovery takes. */
#include "base/metrics.h"
#include "bus/reason.h"
#include "script/state.h"

bool script_gives_up(struct script *script, bool is_low_priority) {
    const struct job *job = &script->job;
    const struct listener_config *listener = &script->config->listeners[job->listener];
    int32_t waited_us = (int32_t)((uint32_t)(script->wheel.now * 1000) - job->arrived);
    if (listener->overload == OVERLOAD_PAUSE ||
        waited_us / 1000 < (int32_t)listener->overload_after)
        return false;
    if (listener->overload == OVERLOAD_BUSY && !job->is_request)
        return false;
    if (listener->overload == OVERLOAD_SHED && (job->is_request || !is_low_priority))
        return false;
    if (listener->overload == OVERLOAD_CLOSE)
        script_close(script, job->slot, REASON_NAMES[REASON_OVERLOAD], true);
    metric_add(METRIC_OVERLOADS + listener->overload - OVERLOAD_BUSY, 1);
    return true;
}
