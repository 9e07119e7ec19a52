/* The token that may do everything: the `token` of the `admin` block, or a generated one. */
#pragma once

#include "config/config.h"

struct token {
    char text[ADMIN_TOKEN_LIMIT + 1];
};

/* Reads the token of the `admin` block, or else the one in DATA_DIR/admin.token. */
bool token_read(struct token *token, const struct config *config, struct error *error);

/* DATA_DIR/reload.token allows only what SIGHUP and SIGUSR2 do. With it, `moongate ctl` can reload
 * a gateway whose other tokens have just been changed. `make` generates a missing one. */
bool token_read_for_reload(struct token *token, const struct config *config, bool make);

/* This also makes that file if there is none. Two processes that race get one token. */
bool token_establish(struct token *token, const struct config *config, struct error *error);
