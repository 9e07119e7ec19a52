/* All tokens of the API, and what each may do. Only their digests are kept. */
#pragma once

#include "bus/event.h"
#include "config/config.h"
#include "config/secret.h"

/* A request has a copy, since a reload may remove its token. */
struct grant {
    uint8_t digest[SECRET_DIGEST_SIZE];
    char name[TOKEN_NAME_LIMIT + 1];
    enum role role;
    struct scope scope;
    bool only_reloads; /* This is the token in reload.token. */
};

/* How many of a token's refused calls are still audited. See audit.c. */
struct refusal_budget {
    uint64_t full_at, omitted;
};

struct grants {
    struct grant *all;
    struct refusal_budget *budgets; /* There is one for each grant. */
    size_t count;
};

/* Replaces the content of `grants` with the config's tokens. */
bool grants_load(struct grants *grants, const struct config *config, struct error *error);
void grants_free(struct grants *grants);

/* Looks up the value of an Authorization header, which may be NULL. The time taken tells nothing
 * about any token. Returns NULL if it names none. */
const struct grant *grants_admit(const struct grants *grants, const char *authorization);

bool grants_have_tenant(const struct grants *grants);

/* Returns the grant that has the same token, name, role and tenant, or NULL. */
const struct grant *grants_find(const struct grants *grants, const struct grant *old);
