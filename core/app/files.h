/* The files that scripts are sending. The loader reads them, so that no reactor or worker waits for
 * the disk, and counts how often each thread has each of them open. */
#pragma once

#include "base/error.h"
#include "base/list.h"
#include "bus/to_main.h"

struct file_error {
    const char *code; /* With "file_busy", the caller should try again. */
    struct error cause;
};

/* Returns NULL on failure. A file that was replaced is read again, while the transfers that are
 * under way keep the old content. */
const struct file *files_open(struct list *files, const char *path, unsigned address,
                              struct file_error *error);

void files_close(struct list *files, const struct MAIN_CLOSE_FILE *close);

/* Frees the files of scripts that were cut off. */
void files_clear(struct list *files);
