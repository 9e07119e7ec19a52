#include "bus/reason.h"

#include <stddef.h>

#define REASON_NAME(constant, name) name,
const char *const REASON_NAMES[] = {REASONS(REASON_NAME) NULL};
