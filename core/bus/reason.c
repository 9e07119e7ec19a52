#include "bus/reason.h"

#include <string.h>

#define REASON_NAME(constant, name) name,
const char *const REASON_NAMES[] = {REASONS(REASON_NAME) NULL};

enum reason reason_named(const char *name) {
    for (enum reason reason = 0; REASON_NAMES[reason]; reason++)
        if (!strcmp(name, REASON_NAMES[reason]))
            return reason;
    return REASON_SCRIPT;
}
