/* Folders on disk. These calls block. */
#pragma once

#include "base/error.h"

/* Makes the folder and its parents, unless they exist. Other users get no access to new ones. */
bool folder_make(const char *path, struct error *error);
