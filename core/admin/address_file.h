/* DATA_DIR/admin.address says where the running gateway's API is. `moongate ctl` cannot tell that
 * from the config, which may have been edited since, or may leave the port to the system. */
#pragma once

#include "config/config.h"

struct admin_endpoint {
    struct address address;
    bool is_tls;
    bool has_other_config; /* The file was edited after the gateway had loaded it. */
};

/* A failure is not reported, since `moongate ctl` then goes by the config. */
void address_file_write(const struct config *config, const struct address *address);

/* Returns false unless a process that still runs wrote the file for this same config file. */
bool address_file_read(struct admin_endpoint *endpoint, const struct config *config);
