#include "cluster/claims.h"

#include <nats/nats.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <yajl/yajl_tree.h>

#include "wire/base64.h"
#include "wire/hex.h"

/* What a call keeps, before the submission. */
struct claim {
    claim_sequel *sequel;
    char key[2 * SHA256_DIGEST_LENGTH + 1];
};

static struct claim claim_of(const struct call *call) {
    struct claim claim;
    memcpy(&claim, buffer_slice(call->kept).bytes, sizeof claim);
    return claim;
}

static void finish(struct cluster *cluster, const struct call *call, uint64_t store) {
    struct submission it =
        submission_read(slice_skip(buffer_slice(call->kept), sizeof(struct claim)));
    claim_of(call).sequel(cluster, &call->asker, &it, store);
}

/* NULL if there is none. */
static yajl_val parse(const struct message *answer) {
    if (!answer)
        return NULL;
    char *json = memory_copy(link_content(answer).bytes, link_content(answer).size);
    yajl_val tree = yajl_tree_parse(json, NULL, 0);
    free(json);
    return tree;
}

/* JetStream's own code, or 0. */
static long long error_in(yajl_val tree) {
    yajl_val code = yajl_tree_get(tree, (const char *[]){"error", "err_code", 0}, yajl_t_number);
    return code ? code->u.number.i : 0;
}

static struct call *begin(struct cluster *cluster, const struct asker *asker, call_sequel *sequel) {
    return call_begin(cluster, asker, cluster_patience_ms(cluster), sequel);
}

static void conclude_reading(struct cluster *cluster, struct call *call,
                             const struct message *answer) {
    yajl_val tree = parse(answer);
    yajl_val data = yajl_tree_get(tree, (const char *[]){"message", "data", 0}, yajl_t_string);
    if (error_in(tree) == JSStreamNotFoundErr)
        link_rewatch(cluster->link); /* which makes the bucket anew */
    struct buffer *value = NULL;
    if (data)
        base64_decode(&value, slice_text(data->u.string), &(struct error){0});
    struct letter letter = letter_open(&cluster->tape, buffer_slice(value));
    uint64_t store = letter_take_number(&letter, UINT64_MAX);
    finish(cluster, call, letter_is(&letter, "claim") ? store : 0);
    buffer_release(&value);
    yajl_tree_free(tree);
}

static void conclude_creation(struct cluster *cluster, struct call *call,
                              const struct message *answer) {
    yajl_val tree = parse(answer);
    long long code = error_in(tree);
    yajl_val revision = yajl_tree_get(tree, (const char *[]){"seq", 0}, yajl_t_number);
    /* If nobody took it, reading tells whether the bucket is gone. */
    if (code == JSStreamWrongLastSequenceErr || call_was_undelivered(answer)) {
        struct call *reading = begin(cluster, &call->asker, conclude_reading);
        buffer_append(&reading->kept, buffer_slice(call->kept));
        link_read_claim(cluster->link, claim_of(call).key, reading->ticket);
    } else {
        finish(cluster, call, revision && revision->u.number.i > 0 && !code ? cluster->store : 0);
    }
    yajl_tree_free(tree);
}

void claim_key(struct cluster *cluster, const struct asker *asker, const struct submission *it,
               claim_sequel *sequel) {
    struct claim claim = {sequel};
    uint8_t digest[SHA256_DIGEST_LENGTH];
    struct slice both =
        LETTER(&cluster->draft, "key", letter_bytes(it->device), letter_bytes(it->key));
    hex_encode(claim.key, slice_of(SHA256(both.bytes, both.size, digest), sizeof digest));

    struct call *call = begin(cluster, asker, conclude_creation);
    buffer_append(&call->kept, slice_of(&claim, sizeof claim));
    submission_append(&call->kept, it);
    link_claim(cluster->link, claim.key,
               LETTER(&cluster->draft, "claim", letter_number(cluster->store)), call->ticket);
}
