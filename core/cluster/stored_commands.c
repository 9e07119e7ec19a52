/* Commands that a store keeps. Each lives in one node's store, which marks it before it is sent and
 * so runs it at most once, wherever the device logs in. All nodes pick the same home node for a
 * device, so that its commands stay in order whichever node is called. A job stays with the node
 * that was called. */
#include <endian.h>

#include "cluster/claims.h"
#include "cluster/peers.h"
#include "cluster/services.h"
#include "shared/fleet_job.h"
#include "wire/sha256.h"

static const char UNCLAIMED[] =
    "an Idempotency-Key cannot be checked without JetStream; repeat the call with its key";

static void report(struct cluster *cluster, const struct requester *caller,
                   struct command_report it, struct slice status) {
    if (caller->local.address == BUS_CLUSTER) {
        requester_reply(cluster, caller,
                        NODE_MESSAGE(cluster, "report", as_number(it.verdict), as_number(it.state),
                                     as_number(it.deferred), as_number(it.sent),
                                     as_number(it.outcome), as_number(it.result_size),
                                     as_bytes(status)),
                        it.sent);
        return;
    }
    cluster_send(cluster, caller->local.address, MESSAGE(COMMAND_ANSWER, caller->local.ticket, it),
                 status);
}

/* Passes on another node's answer. */
static void relay(struct cluster *cluster, struct cluster_call *call,
                  const struct message *answer) {
    struct node_message fields = reply_fields(cluster, answer);
    struct command_report it = {0};
    it.verdict = (enum report_verdict)take_number(&fields, REPORT_BAD_ARGUMENTS);
    it.state = (enum command_state)take_number(&fields, COMMAND_UNKNOWN);
    it.deferred = take_number(&fields, 1);
    it.sent = take_number(&fields, 1);
    it.outcome = (enum outcome)take_number(&fields, OUTCOME_LAST);
    it.result_size = (uint32_t)take_number(&fields, UINT32_MAX);
    struct slice status = take_bytes(&fields, UINT32_MAX);
    if (node_message_is(&fields, "report") && it.result_size <= status.size)
        report(cluster, &call->caller, it, status);
    else
        requester_answer(cluster, &call->caller, call_result(cluster, call, answer));
}

/* Passes on our store's answer. If it could only look for a repeat, the context says why. */
static void conclude_here(struct cluster *cluster, struct cluster_call *call,
                          const struct message *answer) {
    if (!answer || answer->kind != COMMAND_ANSWER) {
        requester_answer(cluster, &call->caller, call_result(cluster, call, answer));
        return;
    }
    struct command_report it = FIELDS(answer, COMMAND_ANSWER)->report;
    const char *doubt = it.verdict == REPORT_OFFLINE ? cluster_doubt(cluster) : NULL;
    if (it.verdict == REPORT_NO_SUCH && call->context == UNCLAIMED)
        doubt = UNCLAIMED;
    if (doubt)
        requester_refuse(cluster, &call->caller, OUTCOME_UNREACHABLE, doubt);
    else if (it.verdict == REPORT_NO_SUCH && call->context)
        requester_refuse(cluster, &call->caller, OUTCOME_BUSY, call->context);
    else
        report(cluster, &call->caller, it, BYTES(answer, COMMAND_ANSWER));
}

static void inspect_here(struct cluster *cluster, const struct requester *caller, struct cursor id,
                         bool cancel, struct scope scope) {
    struct cluster_call *call = call_begin(cluster, caller, CALL_TIMEOUT_MS, conclude_here);
    store_quota_charge(cluster->bus->store_quota, sizeof(struct STORE_INSPECT_COMMAND));
    cluster_send(cluster, BUS_STORE,
                 MESSAGE(STORE_INSPECT_COMMAND, call_locally(call), id, cancel, scope), NO_BYTES);
}

static void submit_here(struct cluster *cluster, const struct requester *caller, bool only_repeat,
                        const struct submission *it) {
    struct cluster_call *call =
        call_begin(cluster, caller, it->timeout + CALL_TIMEOUT_MS, conclude_here);
    struct buffer *payload = NULL;
    submission_append(&payload, it);
    const char *refusal = stored_command_submit(
        cluster->bus->store_quota, &cluster->outboxes[BUS_STORE],
        (struct STORE_SUBMIT_COMMAND){call_locally(call), only_repeat}, buffer_slice(payload));
    call->context = (void *)(only_repeat ? UNCLAIMED : refusal);
    buffer_release(&payload);
}

/* The request is valid until the command expires, or for its timeout if it has no time to live. */
static struct cluster_call *submit_there(struct cluster *cluster, const struct requester *caller,
                                         const struct submission *it, uint64_t run, bool claimed,
                                         call_continuation *continuation) {
    uint64_t until =
        cluster_common_us(cluster) / 1000 + (it->expires ? it->expires - clock_ms() : it->timeout);
    struct cluster_call *call =
        call_begin(cluster, caller, it->timeout + CALL_TIMEOUT_MS, continuation);
    call_node(cluster, call, run,
              NODE_MESSAGE(cluster, "submit", as_number(claimed), as_number(it->expires != 0),
                           as_number(until), as_number(it->timeout), as_bytes(it->device),
                           as_bytes(it->name), as_bytes(it->key), as_bytes(it->arguments),
                           as_bytes(it->scope), as_bytes(it->listener), as_bytes(it->tenant)));
    return call;
}

static void after_claim(struct cluster *cluster, const struct requester *caller,
                        const struct submission *it, uint64_t store) {
    uint64_t run = 0;
    if (!store || store == cluster->store)
        submit_here(cluster, caller, !store, it);
    else if ((run = peers_reach_store(cluster, caller, store)))
        submit_there(cluster, caller, it, run, true, relay);
}

static void claim_and_submit(struct cluster *cluster, const struct requester *caller,
                             const struct submission *it) {
    if (!it->key.size)
        submit_here(cluster, caller, false, it);
    else if (cluster->phase == PHASE_JOINED)
        claim_key(cluster, caller, it, after_claim);
    else
        after_claim(cluster, caller, it, 0);
}

static void conclude_offer(struct cluster *cluster, struct cluster_call *call,
                           const struct message *answer) {
    struct submission it = submission_read(buffer_slice(call->kept));
    if (call_was_undelivered(answer))
        claim_and_submit(cluster, &call->caller, &it);
    else
        relay(cluster, call, answer);
}

static uint64_t rank(struct cluster *cluster, struct slice device, uint64_t store) {
    struct slice both = NODE_MESSAGE(cluster, "rank", as_bytes(device), as_number(store));
    uint64_t digest[SHA256_SIZE / sizeof(uint64_t)];
    sha256_of(both, (uint8_t *)digest);
    return le64toh(digest[0]);
}

/* With rendezvous hashing, a node that comes or goes moves only its own share of the devices. */
static uint64_t home_node_of(struct cluster *cluster, struct slice device) {
    uint64_t run = cluster->run;
    uint64_t best = cluster->state == NODE_READY ? rank(cluster, device, cluster->store) : 0;
    EACH_PEER(cluster, peer) {
        uint64_t its = rank(cluster, device, peer->beat.store);
        if (peer->beat.node.state == NODE_READY && its > best) {
            best = its;
            run = peer->beat.run;
        }
    }
    return cluster->phase == PHASE_JOINED ? run : cluster->run;
}

void stored_send_submission(struct cluster *cluster, const struct message *message) {
    const struct requester *caller =
        &(struct requester){FIELDS(message, STORE_SUBMIT_COMMAND)->caller};
    struct slice payload = BYTES(message, STORE_SUBMIT_COMMAND);
    struct submission it = submission_read(payload);
    uint64_t run = submission_is_fleet_job(&it) ? cluster->run : home_node_of(cluster, it.device);
    if (run == cluster->run)
        claim_and_submit(cluster, caller, &it);
    else
        buffer_append(&submit_there(cluster, caller, &it, run, false, conclude_offer)->kept,
                      payload);
}

void stored_send_inspection(struct cluster *cluster, const struct message *message) {
    const struct STORE_INSPECT_COMMAND *asked = FIELDS(message, STORE_INSPECT_COMMAND);
    const struct requester *caller = &(struct requester){asked->caller};
    struct cursor id = asked->id;
    uint64_t store = command_store(id.store), run = 0;
    bool is_unknown = !peers_find_store(cluster, store) && !cluster_doubt(cluster);
    if (store == cluster->store || is_unknown)
        inspect_here(cluster, caller, id, asked->cancel, asked->scope);
    else if ((run = peers_reach_store(cluster, caller, store)))
        call_node(cluster, call_begin(cluster, caller, CALL_TIMEOUT_MS, relay), run,
                  NODE_MESSAGE(cluster, "inspect", as_number(asked->cancel), as_number(id.store),
                               as_number(id.number), as_number(id.epoch),
                               as_bytes(slice_text(asked->scope.tenant))));
}

void stored_serve_submission(struct cluster *cluster, const struct requester *caller,
                             struct node_message *fields) {
    bool claimed = take_number(fields, 1);
    bool has_ttl = take_number(fields, 1);
    uint64_t until = take_number(fields, TAPE_EXACT_LIMIT), now = cluster_common_us(cluster) / 1000;
    uint64_t left = until > now ? until - now : 0;
    struct submission it = {has_ttl ? clock_ms() + left : 0};
    it.timeout = take_number(fields, UINT32_MAX);
    it.device = take_bytes(fields, DEVICE_ID_LIMIT);
    it.name = take_bytes(fields, COMMAND_NAME_LIMIT);
    it.key = take_bytes(fields, TENANT_LIMIT + 1 + COMMAND_KEY_LIMIT);
    it.arguments = take_bytes(fields, SIZE_MAX);
    it.scope = take_scope(fields);
    if (fields->next != fields->end) /* An older version leaves it out. */
        it.listener = take_bytes(fields, LISTENER_NAME_LIMIT);
    it.tenant = take_scope(fields);
    if (fields->damaged)
        return;
    if (!has_ttl && !left)
        requester_refuse(cluster, caller, OUTCOME_UNREACHABLE,
                         "the call was held up on its way to another node; repeat it with its key");
    else if (claimed)
        submit_here(cluster, caller, false, &it);
    else
        claim_and_submit(cluster, caller, &it);
}

void stored_serve_inspection(struct cluster *cluster, const struct requester *caller,
                             struct node_message *fields) {
    bool cancel = take_number(fields, 1);
    struct cursor id;
    id.store = take_number(fields, UINT64_MAX);
    id.number = take_number(fields, UINT64_MAX);
    id.epoch = take_number(fields, UINT64_MAX);
    struct scope scope = scope_of(take_scope(fields));
    if (!fields->damaged)
        inspect_here(cluster, caller, id, cancel, scope);
}

void stored_send_retry(struct cluster *cluster, const struct message *message) {
    EACH_PEER(cluster, peer) {
        nats_client_send(cluster->client, peer->beat.run,
                         NODE_MESSAGE(cluster, "retry", as_bytes(message_payload(message))), 0);
    }
}

void stored_serve_retry(struct cluster *cluster, const struct requester *caller,
                        struct node_message *fields) {
    (void)caller;
    struct slice device = take_bytes(fields, DEVICE_ID_LIMIT);
    if (fields->damaged)
        return;
    store_quota_charge(cluster->bus->store_quota, device.size);
    cluster_send(cluster, BUS_STORE, MESSAGE_WITHOUT_FIELDS(STORE_RETRY_COMMANDS), device);
}
