/* Routes that give a device a command or many devices a job, and that follow or cancel a stored
 * command. */
#include "admin/audit.h"
#include "admin/handlers.h"
#include "admin/query.h"
#include "presence/online_table.h"
#include "presence/remote_devices.h"
#include "shared/command.h"
#include "shared/command_rules.h"
#include "shared/fleet_job.h"
#include "wire/json.h"

enum { STORE_TIMEOUT_MS = 30000 };

static const unsigned STATUS_OF[] = {
    [OUTCOME_OK] = MHD_HTTP_OK,
    [OUTCOME_FAILED] = MHD_HTTP_BAD_GATEWAY,
    [OUTCOME_OFFLINE] = MHD_HTTP_NOT_FOUND,
    [OUTCOME_UNKNOWN_COMMAND] = MHD_HTTP_NOT_FOUND,
    [OUTCOME_BUSY] = MHD_HTTP_TOO_MANY_REQUESTS,
    [OUTCOME_TIMEOUT] = MHD_HTTP_GATEWAY_TIMEOUT,
    [OUTCOME_UNREACHABLE] = MHD_HTTP_SERVICE_UNAVAILABLE,
    [OUTCOME_BAD_ARGUMENTS] = MHD_HTTP_BAD_REQUEST,
};

/* Answers with an outcome's payload, to which a failure adds `sent`. It fails if JSON cannot
 * express the payload. */
static bool answer(struct request *request, enum outcome outcome, struct slice payload, bool sent,
                   struct error *error) {
    struct buffer **json = &request->admin->json;
    buffer_clear(*json);
    if (!json_from_msgpack(json, payload, error))
        return false;
    if (outcome != OUTCOME_OK) {
        (*json)->end--; /* This removes the closing brace. */
        buffer_printf(json, ",\"sent\":%s}", sent ? "true" : "false");
    }
    request_answer_json(request, STATUS_OF[outcome], buffer_slice(*json));
    return true;
}

static void fail(struct request *request, enum outcome outcome, const char *code,
                 const char *message, bool sent) {
    struct buffer **out = request_pack(request);
    outcome_pack_error(out, code, message);
    answer(request, outcome, buffer_slice(*out), sent, &(struct error){0});
}

static void conclude(struct request *request, const struct message *outcome) {
    bool sent = command_end(request->context);
    struct error error;
    if (!outcome) {
        fail(request, OUTCOME_TIMEOUT, "timeout", "the command's time ran out", sent);
    } else if (!answer(request, outcome_of(outcome), outcome_payload(outcome), sent, &error)) {
        error_set(&error, "the command's result has no JSON form: %s", error.text);
        fail(request, OUTCOME_FAILED, "bad_body", error.text, sent);
    }
}

static bool read_arguments(struct request *request, struct slice *arguments) {
    struct buffer **out = request_pack(request);
    struct error error;
    if (!buffer_size(request->body))
        pack_map(out, 0);
    else if (!json_to_msgpack(out, buffer_slice(request->body), &error))
        return request_bad(request, "the body: %s", error.text);
    *arguments = buffer_slice(*out);
    buffer_release(&request->body);
    return true;
}

/* If the message holds no report, this answers the request and returns NULL. */
static const struct command_report *report_in(struct request *request,
                                              const struct message *message) {
    if (!message)
        request_timed_out(request, "the store did not answer");
    else if (message->kind == COMMAND_ANSWER)
        return &FIELDS(message, COMMAND_ANSWER)->report;
    else if (outcome_of(message) == OUTCOME_BUSY)
        answer(request, OUTCOME_BUSY, outcome_payload(message), false, &(struct error){0});
    else
        request_answer(request, MHD_HTTP_SERVICE_UNAVAILABLE, outcome_payload(message));
    return NULL;
}

static void refuse_arguments(struct request *request, struct slice cause) {
    struct error error;
    error_set(&error, "%.*s", (int)cause.size, cause.bytes);
    fail(request, OUTCOME_BAD_ARGUMENTS, "bad_request", error.text, false);
}

static void conclude_stored(struct request *request, const struct message *message) {
    const struct command_report *report = report_in(request, message);
    if (!report)
        return;
    struct slice status = BYTES(message, COMMAND_ANSWER);
    struct error error;
    if (report->verdict == REPORT_OFFLINE)
        fail(request, OUTCOME_OFFLINE, "offline", "the device is offline", false);
    else if (report->verdict == REPORT_NO_SUCH)
        fail(request, OUTCOME_BUSY, "busy", request->context, false);
    else if (report->verdict == REPORT_TOO_MANY)
        fail(request, OUTCOME_BUSY, "busy", "the device has max_queued_commands waiting", false);
    else if (report->verdict == REPORT_KEY_TAKEN)
        request_fail(request, MHD_HTTP_CONFLICT, "key_taken",
                     "this Idempotency-Key was used for another command to the device");
    else if (report->verdict == REPORT_BAD_ARGUMENTS)
        refuse_arguments(request, status);
    else if (report->deferred)
        request_answer(request, MHD_HTTP_ACCEPTED, status);
    else if (!answer(request, report->outcome,
                     slice_skip(status, status.size - report->result_size), report->sent, &error))
        fail(request, OUTCOME_FAILED, "bad_body", error.text, report->sent);
}

static bool check_submission(struct request *request, const struct submission *it) {
    if (it->device.size && memchr(it->device.bytes, 0, it->device.size))
        return request_bad(request, "an id has no NUL");
    if (it->device.size > DEVICE_ID_LIMIT || it->name.size > COMMAND_NAME_LIMIT)
        return request_bad(request, "an id has at most %d bytes, and a command's name %d",
                           DEVICE_ID_LIMIT, COMMAND_NAME_LIMIT);
    return !it->key.bytes || (it->key.size && it->key.size <= COMMAND_KEY_LIMIT) ||
           request_bad(request, "an Idempotency-Key has 1 to %d bytes", COMMAND_KEY_LIMIT);
}

/* Such commands go through the store even if the device is online, since only the store keeps them
 * in order with those that wait, and through a crash. */
static void submit(struct request *request, struct submission *it,
                   request_continuation *continuation) {
    struct buffer *payload = NULL, *key = NULL;
    if (it->key.size && it->scope.size) { /* Each tenant has keys of its own. No header has a \n. */
        buffer_printf(&key, "%.*s\n%.*s", (int)it->scope.size, it->scope.bytes, (int)it->key.size,
                      it->key.bytes);
        it->key = buffer_slice(key);
    }
    submission_append(&payload, it);
    buffer_release(&key);
    struct admin *admin = request->admin;
    struct caller caller = request_await(request, it->timeout + STORE_TIMEOUT_MS, continuation);
    const char *refusal = NULL;
    if (admin->bus->remote_devices)
        request_send(request, BUS_CLUSTER, MESSAGE(STORE_SUBMIT_COMMAND, caller),
                     buffer_slice(payload));
    else
        refusal =
            stored_command_submit(admin->bus->store_quota, &admin->outboxes[BUS_STORE],
                                  (struct STORE_SUBMIT_COMMAND){caller}, buffer_slice(payload));
    request->context = (void *)(refusal ? refusal : "the store has no room for it");
    buffer_release(&payload);
}

/* The submission waits in the request's body. Without a record, the store goes by all scripts. */
static void submit_with_record(struct request *request, const struct message *answer) {
    struct submission it = submission_read(buffer_slice(request->body));
    bool is_page = answer && answer->kind == REGISTRY_ANSWER;
    struct slice rest = is_page ? BYTES(answer, REGISTRY_ANSWER) : NO_BYTES;
    struct device_record record;
    if (!answer) {
        fail(request, OUTCOME_TIMEOUT, "timeout", "the store did not answer", false);
        return;
    }
    if (device_record_take(&rest, &record) && tenant_sees(it.scope, record.tenant)) {
        it.listener = record.listener;
        it.tenant = record.tenant;
    } else if (it.scope.size && (!is_page || FIELDS(answer, REGISTRY_ANSWER)->page.incomplete)) {
        fail(request, OUTCOME_UNREACHABLE, "unreachable", "the device's record cannot be read now",
             false);
        return;
    } else if (it.scope.size) {
        it.expires = 0; /* A tenant's command waits only for a device that is known as its own. */
    }
    submit(request, &it, conclude_stored);
}

/* The registry tells whose an offline device is, and which listener it uses. That is worth asking
 * only if some token has a tenant, or if the scripts disagree about the arguments. */
static bool needs_record(const struct admin *admin, const struct submission *it) {
    if (!it->expires ||
        online_table_find_in(admin->bus->online_table, it->scope, it->device,
                             &(struct presence){0}) ||
        remote_devices_find_in(admin->bus->remote_devices, it->scope, it->device))
        return false;
    struct command_rules rules =
        command_rules_find(admin->config, NO_BYTES, it->name, it->arguments);
    return grants_have_tenant(&admin->grants) || (rules.disputed && !rules.refused);
}

static void submit_command(struct request *request, struct submission *it) {
    struct admin *admin = request->admin;
    if (!needs_record(admin, it)) {
        submit(request, it, conclude_stored);
        return;
    }
    submission_append(&request->body, it);
    struct caller caller = request_await(request, STORE_TIMEOUT_MS, submit_with_record);
    request_send(request, admin->bus->remote_devices ? BUS_CLUSTER : BUS_STORE,
                 MESSAGE(STORE_READ_REGISTRY, caller, {.limit = 1}),
                 slice_of(it->device.bytes, it->device.size + 1)); /* with its NUL */
}

void give_command(struct request *request) {
    struct admin *admin = request->admin;
    struct command_call call = {.id = request->arguments[0],
                                .name = request->arguments[1],
                                .caller = BUS_ADMIN,
                                .scope = request_tenant(request)};
    uint64_t timeout = COMMAND_USUAL_TIMEOUT_MS, ttl = 0;
    if (!query_duration(request, "timeout", 0.001, COMMAND_LONGEST_TIMEOUT, &timeout) ||
        !query_duration(request, "ttl", 0.001, COMMAND_LONGEST_TTL, &ttl) ||
        !read_arguments(request, &call.arguments))
        return;
    audit_command(request, call.name, call.arguments);
    const char *key = request_header(request, "Idempotency-Key");
    if (ttl || key) {
        struct submission it = {ttl ? clock_ms() + ttl : 0,
                                timeout,
                                call.id,
                                call.name,
                                key ? slice_text(key) : (struct slice){0},
                                call.arguments,
                                call.scope};
        if (check_submission(request, &it))
            submit_command(request, &it);
        return;
    }
    call.deadline = admin->loop.now + timeout;
    call.ticket = request_await(request, timeout, conclude).ticket;

    bool is_busy;
    struct command *command = request->context = command_begin(admin->bus, &call, &is_busy);
    if (command) {
        command_send(&admin->outboxes[command->taker], command);
        return;
    }
    request_cancel_wait(request);
    if (is_busy)
        fail(request, OUTCOME_BUSY, "busy", "the device's worker has too many commands", false);
    else
        fail(request, OUTCOME_OFFLINE, "offline", "the device is offline", false);
}

static void conclude_fleet_job(struct request *request, const struct message *message) {
    const struct command_report *report = report_in(request, message);
    if (!report)
        return;
    struct slice status = BYTES(message, COMMAND_ANSWER);
    if (report->verdict == REPORT_FOUND)
        request_answer(request, MHD_HTTP_ACCEPTED, status);
    else if (report->verdict == REPORT_BAD_ARGUMENTS)
        request_bad(request, "%.*s", (int)status.size, status.bytes);
    else if (report->verdict == REPORT_KEY_TAKEN)
        request_fail(request, MHD_HTTP_CONFLICT, "key_taken",
                     "this Idempotency-Key was used for another job");
    else if (report->verdict == REPORT_TOO_MANY)
        request_fail(request, MHD_HTTP_TOO_MANY_REQUESTS, "busy",
                     "%d jobs have not ended yet; cancel some", FLEET_JOB_OPEN_LIMIT);
    else
        request_fail(request, MHD_HTTP_TOO_MANY_REQUESTS, "busy", "%s",
                     (const char *)request->context);
}

static bool check_fleet_job(struct request *request, const struct fleet_job_request *job) {
    audit_command(request, job->name, buffer_slice(job->arguments));
    const struct registry_filter *filter = &job->filter;
    if (filter->tenant[0] && !tenant_sees(request_tenant(request), slice_text(filter->tenant)))
        return request_forbidden(request, "the token has another tenant");
    const struct config *config = request->admin->config;
    struct slice arguments = buffer_slice(job->arguments);
    struct command_rules rules =
        command_rules_find(config, slice_text(filter->listener), job->name, arguments);
    if (!rules.exists) /* The listener may be one that only other nodes have. */
        rules = command_rules_find(config, NO_BYTES, job->name, arguments);
    if (!rules.exists)
        return request_fail(request, MHD_HTTP_NOT_FOUND, "unknown_command",
                            "no script has the command \"%.*s\"", (int)job->name.size,
                            job->name.bytes);
    return !rules.refused || request_bad(request, "%s", rules.cause.text);
}

void create_fleet_job(struct request *request) {
    struct slice json = buffer_slice(request->body);
    const char *key = request_header(request, "Idempotency-Key");
    struct fleet_job_request job;
    struct error error;
    bool is_read = fleet_job_request_read(&job, json, &error);
    struct submission it = {.expires = clock_ms() + job.ttl,
                            .key = key ? slice_text(key) : (struct slice){0},
                            .arguments = json,
                            .scope = request_tenant(request)};
    if (!is_read)
        request_bad(request, "%s", error.text);
    else if (check_fleet_job(request, &job) && check_submission(request, &it))
        submit(request, &it, conclude_fleet_job);
    fleet_job_request_free(&job);
}

static void fail_not_found(struct request *request) {
    request_not_found(request,
                      "there is no command with this id, or it is past the store's retention");
}

/* The context is set if the request is to cancel the command. */
static void conclude_inspection(struct request *request, const struct message *message) {
    const struct command_report *report = report_in(request, message);
    if (!report)
        return;
    if (report->verdict != REPORT_FOUND)
        fail_not_found(request);
    else if (request->context && report->state != COMMAND_CANCELLED)
        request_fail(request, MHD_HTTP_CONFLICT, "too_late",
                     "the command's state is \"%s\" already", COMMAND_STATE_NAMES[report->state]);
    else
        request_answer(request, MHD_HTTP_OK, BYTES(message, COMMAND_ANSWER));
}

static void inspect_command(struct request *request, bool cancels) {
    request->context = cancels ? request : NULL;
    struct cursor id;
    if (!cursor_parse(&id, request->arguments[0])) {
        fail_not_found(request);
        return;
    }
    struct bus *bus = request->admin->bus;
    struct caller caller = request_await(request, STORE_TIMEOUT_MS, conclude_inspection);
    if (!bus->remote_devices)
        store_quota_charge(bus->store_quota, sizeof(struct STORE_INSPECT_COMMAND));
    request_send(request, bus->remote_devices ? BUS_CLUSTER : BUS_STORE,
                 MESSAGE(STORE_INSPECT_COMMAND, caller, id, cancels, request->grant.scope),
                 NO_BYTES);
}

void get_command(struct request *request) {
    inspect_command(request, false);
}

void cancel_command(struct request *request) {
    inspect_command(request, true);
}
