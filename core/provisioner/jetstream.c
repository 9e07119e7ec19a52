#include "provisioner/jetstream.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/hash.h"
#include "bus/to_cluster.h"
#include "wire/base64.h"
#include "wire/json.h"

/* These are JetStream's error codes. */
enum {
    JS_NO_MESSAGE = 10037,
    JS_NAME_IN_USE = 10058,
    JS_NO_STREAM = 10059,
    JS_WRONG_LAST_SEQUENCE = 10071,
    JS_WRITE_UNDER_WAY = 10164,
};

#define BUCKET "moongate_%s_registry"

struct reply {
    struct json_document json;
    double code; /* It is 0 unless JetStream refused. */
};

static const char *cluster_name(const struct provisioner *provisioner) {
    return provisioner->config->cluster.name;
}

/* If no answer came, the reply has no root and the job has its error. */
static struct reply request(struct provisioner *provisioner, struct CLUSTER_JETSTREAM *call,
                            struct slice body) {
    call->caller = provisioner_caller(provisioner);
    const struct message *answer =
        provisioner_call(provisioner, BUS_CLUSTER, MESSAGE_FROM(CLUSTER_JETSTREAM, call), body);
    struct slice payload = answer ? outcome_payload(answer) : slice_text("");
    bool has_reply = answer && outcome_of(answer) == OUTCOME_OK;
    struct reply reply = {json_open(has_reply ? payload : slice_text(""))};
    reply.code = tape_number(tape_member(tape_member(reply.json.root, "error"), "err_code"));
    if (answer && !reply.json.root)
        provisioner_fail(provisioner, "unreachable", "%.*s", (int)payload.size, payload.bytes);
    return reply;
}

static struct reply ask(struct provisioner *provisioner, const char *verb, struct buffer **body) {
    struct CLUSTER_JETSTREAM call = {0};
    snprintf(call.subject, sizeof call.subject, "$JS.API.STREAM.%s.KV_" BUCKET, verb,
             cluster_name(provisioner));
    struct reply reply = request(provisioner, &call, buffer_slice(*body));
    buffer_release(body);
    return reply;
}

/* Frees the reply, and returns whether it was a success or had the `harmless` error. */
static bool conclude(struct provisioner *provisioner, struct reply *reply, double harmless) {
    const struct tape_item *error = tape_member(reply->json.root, "error");
    const struct tape_item *cause = tape_member(error, "description");
    bool sound = reply->json.root && (!error || (reply->code != 0 && reply->code == harmless));
    struct slice text = tape_is(cause, TAPE_STR) ? tape_bytes(cause) : slice_text("");
    if (error && !sound)
        provisioner_fail(provisioner, "unreachable", "the bucket " BUCKET ": %.*s",
                         cluster_name(provisioner), (int)text.size, text.bytes);
    json_close(&reply->json);
    return sound;
}

bool jetstream_describe(struct provisioner *provisioner, struct stream_info *info) {
    struct reply reply = ask(provisioner, "INFO", &(struct buffer *){0});
    const struct tape_item *created = tape_member(reply.json.root, "created");
    *info = (struct stream_info){0};
    if (tape_is(created, TAPE_STR))
        info->identity = hash_bytes(&(struct hash_key){0}, tape_bytes(created)) >> 1 | 1;
    info->last_sequence =
        (uint64_t)tape_number(tape_member(tape_member(reply.json.root, "state"), "last_seq"));
    return conclude(provisioner, &reply, JS_NO_STREAM);
}

bool jetstream_create(struct provisioner *provisioner) {
    const char *name = cluster_name(provisioner);
    struct buffer *body = NULL;
    buffer_printf(&body,
                  "{\"name\":\"KV_" BUCKET "\",\"subjects\":[\"$KV." BUCKET ".>\"],"
                  "\"max_msgs_per_subject\":1,\"discard\":\"new\",\"storage\":\"file\","
                  "\"allow_rollup_hdrs\":true,\"deny_delete\":true,\"num_replicas\":%u}",
                  name, name, (unsigned)provisioner->config->cluster.replicas);
    struct reply reply = ask(provisioner, "CREATE", &body);
    return conclude(provisioner, &reply, JS_NAME_IN_USE);
}

/* The subject is "$KV.BUCKET.KEY". */
static void copy_key(const struct tape_item *subject, char key[BUCKET_KEY_LIMIT]) {
    struct slice rest = tape_is(subject, TAPE_STR) ? tape_bytes(subject) : slice_text("");
    for (int dots = 0; rest.size && dots < 2;)
        dots += *slice_take(&rest, 1).bytes == '.';
    snprintf(key, BUCKET_KEY_LIMIT, "%.*s", (int)rest.size, rest.bytes);
}

static bool read_message(struct provisioner *provisioner, struct buffer **query,
                         struct stream_message *message) {
    struct reply reply = ask(provisioner, "MSG.GET", query);
    const struct tape_item *found = tape_member(reply.json.root, "message");
    const struct tape_item *data = tape_member(found, "data");
    message->sequence = (uint64_t)tape_number(tape_member(found, "seq"));
    copy_key(tape_member(found, "subject"), message->key);
    buffer_clear(message->value);
    if (tape_is(data, TAPE_STR))
        base64_decode(&message->value, tape_bytes(data), &(struct error){0});
    return conclude(provisioner, &reply, JS_NO_MESSAGE);
}

bool jetstream_read_after(struct provisioner *provisioner, uint64_t sequence, const char *pattern,
                          struct stream_message *message) {
    struct buffer *query = NULL;
    buffer_printf(&query, "{\"seq\":%" PRIu64 ",\"next_by_subj\":\"$KV." BUCKET ".%s\"}",
                  sequence + 1, cluster_name(provisioner), pattern);
    return read_message(provisioner, &query, message);
}

bool jetstream_read_key(struct provisioner *provisioner, const char *key,
                        struct stream_message *message) {
    struct buffer *query = NULL;
    buffer_printf(&query, "{\"last_by_subj\":\"$KV." BUCKET ".%s\"}", cluster_name(provisioner),
                  key);
    return read_message(provisioner, &query, message);
}

enum write_result jetstream_write(struct provisioner *provisioner, const char *key,
                                  struct slice value, uint64_t last_sequence) {
    struct CLUSTER_JETSTREAM call = {.last_sequence = last_sequence};
    snprintf(call.subject, sizeof call.subject, "$KV." BUCKET ".%s", cluster_name(provisioner),
             key);
    struct reply reply = request(provisioner, &call, value);
    bool was_overtaken = reply.code == JS_WRONG_LAST_SEQUENCE || reply.code == JS_WRITE_UNDER_WAY;
    if (!conclude(provisioner, &reply, was_overtaken ? reply.code : 0))
        return WRITE_FAILED;
    return was_overtaken ? WRITE_OVERTAKEN : WRITE_DONE;
}

void jetstream_purge(struct provisioner *provisioner, const char *pattern) {
    struct buffer *query = NULL;
    buffer_printf(&query, "{\"filter\":\"$KV." BUCKET ".%s\"}", cluster_name(provisioner), pattern);
    struct reply reply = ask(provisioner, "PURGE", &query);
    json_close(&reply.json);
}
