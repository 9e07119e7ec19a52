#include "cluster/claims.h"

#include <nats/nats.h>

#include "wire/base64.h"
#include "wire/hex.h"
#include "wire/json.h"
#include "wire/sha256.h"

/* nats-server 2.11 and later answer this while another write to the key is being replicated. The
 * winner cannot be read until that is done, and may yet fail, so the claim is tried again. */
enum { JS_WRITE_UNDER_WAY = 10164, RETRY_MS = 10 };

/* A call keeps this, followed by the submission. */
struct claim {
    claim_continuation *continuation;
    uint64_t retry_until;
    char key[2 * SHA256_SIZE + 1];
};

static struct claim claim_of(const struct cluster_call *call) {
    struct claim claim;
    memcpy(&claim, buffer_slice(call->kept).bytes, sizeof claim);
    return claim;
}

static void finish(struct cluster *cluster, const struct cluster_call *call, uint64_t store) {
    struct submission it =
        submission_read(slice_skip(buffer_slice(call->kept), sizeof(struct claim)));
    claim_of(call).continuation(cluster, &call->caller, &it, store);
}

static struct json_document parse(const struct message *answer) {
    return json_open(answer ? BYTES(answer, CLUSTER_REPLY) : slice_text(""));
}

/* Returns JetStream's error code, or 0. */
static double error_in(const struct json_document *json) {
    return tape_number(tape_member(tape_member(json->root, "error"), "err_code"));
}

static void conclude_reading(struct cluster *cluster, struct cluster_call *call,
                             const struct message *answer) {
    struct json_document json = parse(answer);
    const struct tape_item *data = tape_member(tape_member(json.root, "message"), "data");
    if (error_in(&json) == JSStreamNotFoundErr)
        nats_client_rewatch(cluster->client); /* A new watch creates the bucket again. */
    struct buffer *value = NULL;
    if (tape_is(data, TAPE_STR))
        base64_decode(&value, tape_bytes(data), &(struct error){0});
    struct node_message fields = node_message_open(&cluster->tape, buffer_slice(value));
    uint64_t store = take_number(&fields, UINT64_MAX);
    finish(cluster, call, node_message_is(&fields, "claim") ? store : 0);
    buffer_release(&value);
    json_close(&json);
}

static call_continuation conclude_creation;

static void create(struct cluster *cluster, const struct cluster_call *call) {
    nats_client_claim(cluster->client, claim_of(call).key,
                      NODE_MESSAGE(cluster, "claim", as_number(cluster->store)),
                      call->waiting.ticket);
}

/* Begins the claim's next step. */
static struct cluster_call *next_step(struct cluster *cluster, const struct cluster_call *call,
                                      uint64_t ms, call_continuation *continuation) {
    struct cluster_call *next = call_begin(cluster, &call->caller, ms, continuation);
    buffer_append(&next->kept, buffer_slice(call->kept));
    return next;
}

static void create_again(struct cluster *cluster, struct cluster_call *call,
                         const struct message *answer) {
    (void)answer;
    create(cluster, next_step(cluster, call, cluster_timeout_ms(cluster), conclude_creation));
}

static void conclude_creation(struct cluster *cluster, struct cluster_call *call,
                              const struct message *answer) {
    struct json_document json = parse(answer);
    double code = error_in(&json);
    double revision = tape_number(tape_member(json.root, "seq"));
    /* If the claim was not delivered, reading tells whether the bucket is gone. */
    if (code == JSStreamWrongLastSequenceErr || call_was_undelivered(answer)) {
        struct cluster_call *reading =
            next_step(cluster, call, cluster_timeout_ms(cluster), conclude_reading);
        nats_client_read_claim(cluster->client, claim_of(call).key, reading->waiting.ticket);
    } else if (code == JS_WRITE_UNDER_WAY && cluster->loop.now < claim_of(call).retry_until) {
        next_step(cluster, call, RETRY_MS, create_again);
    } else {
        finish(cluster, call, revision > 0 && code == 0 ? cluster->store : 0);
    }
    json_close(&json);
}

void claim_key(struct cluster *cluster, const struct requester *caller, const struct submission *it,
               claim_continuation *continuation) {
    struct claim claim = {continuation, cluster->loop.now + cluster_timeout_ms(cluster)};
    uint8_t digest[SHA256_SIZE];
    struct slice both = NODE_MESSAGE(cluster, "key", as_bytes(it->device), as_bytes(it->key));
    hex_encode(claim.key, slice_of(sha256_of(both, digest), sizeof digest));

    struct cluster_call *call =
        call_begin(cluster, caller, cluster_timeout_ms(cluster), conclude_creation);
    buffer_append(&call->kept, slice_of(&claim, sizeof claim));
    submission_append(&call->kept, it);
    create(cluster, call);
}
