/* The messages that a sink's thread receives from the store, beside its pages. */
#pragma once

#include "bus/message.h"

enum to_sink {
    SINK_START = KINDS_TO_SINK,
    SINK_ASIDE_CHANGED,
};

/* The sink forgets what it has read, and starts from here. This answers STORE_OPEN_SINK, and also
 * comes after a rewind. The notes and then the progress that the sink saved last follow. */
struct SINK_START {
    uint64_t confirmed;
    uint64_t rewound_until; /* the last event that was stored before the latest rewind */
    uint32_t rewinds;
    size_t notes_size;
};

struct SINK_ASIDE_CHANGED {
    uint64_t used, limit; /* bytes on disk */
    uint64_t released;    /* what the sink had reserved for the events that `used` now includes */
    bool has_retries;     /* More events are marked to be delivered again. */
};
