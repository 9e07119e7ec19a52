#include "bus/labels.h"

#include <stddef.h>

const char *const PAUSE_NAMES[] = {"worker_full", "input_watermark", "high_watermark", NULL};
const char *const REFUSAL_NAMES[] = {"bad_body", "unknown_type", "unauthorized", "busy",
                                     "timeout",  "internal",     "other",        NULL};
const char *const OUTCOME_NAMES[] = {"ok",   "failed",  "offline", "unknown_command",
                                     "busy", "timeout", NULL};
const char *const RESULT_NAMES[] = {"ok", "failed", NULL};
