/* The route that gives a device a command, and waits for the result. */
#include "admin/query.h"
#include "admin/routes.h"
#include "bus/command.h"
#include "wire/json.h"
#include "wire/pack.h"

enum { USUAL_TIMEOUT_MS = 10000, LONGEST_TIMEOUT = 3600 };

static const unsigned STATUS_OF[] = {
    [OUTCOME_OK] = MHD_HTTP_OK,
    [OUTCOME_FAILED] = MHD_HTTP_BAD_GATEWAY,
    [OUTCOME_OFFLINE] = MHD_HTTP_NOT_FOUND,
    [OUTCOME_UNKNOWN_COMMAND] = MHD_HTTP_NOT_FOUND,
    [OUTCOME_BUSY] = MHD_HTTP_TOO_MANY_REQUESTS,
    [OUTCOME_TIMEOUT] = MHD_HTTP_GATEWAY_TIMEOUT,
};

/* Answers with an outcome's payload, to which a failure adds `sent`. False if it is no JSON. */
static bool answer(struct request *request, enum outcome outcome, struct slice payload, bool sent,
                   struct error *error) {
    struct buffer **json = &request->admin->json;
    buffer_clear(*json);
    if (!json_from_msgpack(json, payload, error))
        return false;
    if (outcome != OUTCOME_OK) {
        (*json)->end--; /* the closing brace */
        buffer_printf(json, ",\"sent\":%s}", sent ? "true" : "false");
    }
    request_answer_as(request, STATUS_OF[outcome], "application/json", buffer_slice(*json));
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
    } else if (!answer(request, outcome->flags, message_payload(outcome), sent, &error)) {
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
        return request_fail(request, MHD_HTTP_BAD_REQUEST, "bad_request", "the body: %s",
                            error.text);
    *arguments = buffer_slice(*out);
    buffer_release(&request->body);
    return true;
}

static void give_command(struct request *request) {
    struct admin *admin = request->admin;
    struct command_call call = {
        .id = request->arguments[0], .name = request->arguments[1], .caller = BUS_ADMIN};
    uint64_t timeout = USUAL_TIMEOUT_MS;
    if (!query_duration(request, "timeout", 0.001, LONGEST_TIMEOUT, &timeout) ||
        !read_arguments(request, &call.arguments))
        return;
    call.deadline = admin->loop.now + timeout;
    call.ticket = request_ticket(request);

    struct message head;
    request->context = command_begin(admin->bus->registry, &call, &head);
    if (!request->context) {
        fail(request, OUTCOME_OFFLINE, "offline", "the device is offline", false);
        return;
    }
    outbox_post(&admin->outboxes[bus_worker(admin->bus, head.handle.worker)], &head,
                (struct slice){0});
    request_wait(request, call.deadline, conclude);
}

static const struct route ROUTES[] = {
    {"POST", "/v1/devices/{id}/commands/{name}", give_command, {"timeout"}},
};

const struct route_group COMMAND_ROUTES = {ROUTES, COUNT_OF(ROUTES)};
