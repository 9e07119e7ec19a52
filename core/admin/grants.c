#include "admin/grants.h"

#include <openssl/crypto.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "admin/token.h"
#include "base/memory.h"
#include "wire/sha256.h"

static bool add(struct grants *grants, const struct token_config *token, struct error *error) {
    struct grant *grant = &grants->all[grants->count++];
    snprintf(grant->name, sizeof grant->name, "%s", token->block.name);
    grant->role = (enum role)token->role;
    grant->scope = scope_of(slice_text(token->tenant ? token->tenant : ""));
    if (!secret_digest(token->token, grant->digest))
        return error_set(error, "the token \"%s\" needs 64 hex digits after \"sha256:\"",
                         grant->name);
    /* The config's check cannot see the token in admin.token. */
    return grant == grants->all ||
           memcmp(grant->digest, grants->all->digest, sizeof grant->digest) != 0 ||
           error_set(error, "\"%s\" is the same token as the one that may do everything",
                     grant->name);
}

bool grants_load(struct grants *grants, const struct config *config, struct error *error) {
    const struct config_list *named = &config->admin.tokens;
    grants_free(grants);
    grants->all = memory_new(named->count + 2, sizeof *grants->all);
    grants->budgets = memory_new(named->count + 2, sizeof *grants->budgets);
    struct token token;
    struct token_config own = {{DEFAULT_TOKEN_NAME}, token.text, .role = ROLE_ADMIN};
    bool sound = token_establish(&token, config, error) && add(grants, &own, error);
    for (size_t i = 0; sound && i < named->count; i++)
        sound = add(grants, (const struct token_config *)named->items + i, error);
    /* Without this one, `moongate ctl` goes by the config. So a failure is no error. */
    if (sound && token_read_for_reload(&token, config, true) && add(grants, &own, error))
        grants->all[grants->count - 1].only_reloads = true;
    return sound;
}

void grants_free(struct grants *grants) {
    free(grants->all);
    free(grants->budgets);
    *grants = (struct grants){0};
}

const struct grant *grants_admit(const struct grants *grants, const char *authorization) {
    static const char SCHEME[] = "Bearer ";
    if (!authorization || strncasecmp(authorization, SCHEME, strlen(SCHEME)) != 0)
        return NULL;
    const char *text = authorization + strlen(SCHEME);
    text += strspn(text, " \t");
    size_t size = strcspn(text, " \t");
    uint8_t digest[SECRET_DIGEST_SIZE];
    if (!size || text[size + strspn(text + size, " \t")] ||
        !sha256_of(slice_of(text, size), digest))
        return NULL;
    const struct grant *found = NULL;
    for (const struct grant *it = grants->all; it < grants->all + grants->count; it++)
        if (!CRYPTO_memcmp(it->digest, digest, sizeof digest))
            found = it;
    return found;
}

bool grants_have_tenant(const struct grants *grants) {
    for (size_t i = 0; i < grants->count; i++)
        if (grants->all[i].scope.tenant[0])
            return true;
    return false;
}

const struct grant *grants_find(const struct grants *grants, const struct grant *old) {
    for (const struct grant *it = grants->all; it < grants->all + grants->count; it++)
        if (!memcmp(it->digest, old->digest, sizeof it->digest) && !strcmp(it->name, old->name) &&
            it->role == old->role && !strcmp(it->scope.tenant, old->scope.tenant))
            return it;
    return NULL;
}
