#include "ctl/request.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "ctl/download.h"
#include "ctl/view.h"
#include "io/http_text.h"
#include "wire/json.h"

enum { CALL_SECONDS = 30 };

/* A long poll lasts fewer seconds than a proxy on the way is likely to allow. */
static const char FOLLOW_WAIT[] = "25";

struct progress {
    struct ctl_request *request;
    bool first, has_events;
    char *next; /* the `after` of the page to ask for */
    FILE *file; /* for a download */
    FILE *upload;
    struct buffer *body; /* from `make_body`, with a NUL after it */
};

static int complain(const struct error *error, int status) {
    fputs("moongate ctl: ", stderr);
    view_line(stderr, slice_text(error->text));
    return status;
}

static const char **request_value(struct ctl_request *request, const char *name) {
    const struct parameter *parameters = request->verb->parameters;
    for (size_t i = 0; i < VERB_PARAMETER_LIMIT && parameters[i].name; i++)
        if (!strcmp(parameters[i].name, name))
            return &request->values[i];
    return NULL;
}

const char *request_given(struct ctl_request *request, const char *name) {
    const char **value = request_value(request, name);
    return value ? *value : NULL;
}

/* Returns the operand that the path did not take, or NULL. */
static const char *write_target(struct buffer **out, const struct ctl_request *request) {
    size_t taken = 0;
    for (const char *at = request->verb->path; *at; at++) {
        if (*at == '{') {
            http_escape(out, slice_text(request->operands[taken++]));
            at += strcspn(at, "}");
        } else {
            buffer_append(out, slice_of(at, 1));
        }
    }
    for (size_t i = 0, count = 0; i < VERB_PARAMETER_LIMIT; i++) {
        if (request->values[i] && !request->verb->parameters[i].is_local &&
            !request->verb->parameters[i].in_body) {
            buffer_printf(out, count++ ? "&" : "?");
            for (const char *at = request->verb->parameters[i].name + strlen("--"); *at; at++)
                buffer_printf(out, "%c", *at == '-' ? '_' : *at);
            buffer_printf(out, "=");
            http_escape(out, slice_text(request->values[i]));
        }
    }
    return taken < request->operand_count ? request->operands[taken] : NULL;
}

/* Returns a JSON object of the options that go in the body, or NULL if none was given. */
static const char *write_body(struct buffer **out, const struct ctl_request *request) {
    for (size_t i = 0; i < VERB_PARAMETER_LIMIT; i++) {
        const struct parameter *parameter = &request->verb->parameters[i];
        const char *value = request->values[i];
        if (!value || !parameter->in_body)
            continue;
        buffer_printf(out, "%c\"%s\":", *out ? ',' : '{', parameter->name + strlen("--"));
        if (!strcmp(parameter->value, "TIME") && !value[strspn(value, "0123456789.")])
            buffer_append(out, slice_text(value));
        else
            json_from_text(out, slice_text(value));
    }
    if (!*out)
        return NULL;
    buffer_append(out, slice_of("}", sizeof "}"));
    return (const char *)buffer_slice(*out).bytes;
}

static void show(struct progress *progress, struct answer answer) {
    const struct verb *verb = progress->request->verb;
    answer.first = progress->first;
    answer.as_csv = request_given(progress->request, "--csv");
    progress->first = false;
    if (progress->request->json || !(verb->show || verb->confirmation))
        view_line(stdout, answer.text);
    else if (verb->show)
        verb->show(&answer);
    else
        puts(verb->confirmation);
    fflush(stdout);
}

static void on_event(void *progress, struct slice name, struct slice data) {
    struct json_document json = json_open(data);
    show(progress, (struct answer){data, json.root, name});
    json_close(&json);
}

static bool is_true(const struct tape_item *item) {
    return tape_is(item, TAPE_BOOL) && item->truth;
}

static const char *why_unknown(const struct ctl_request *request) {
    if (request->location.token)
        return "the gateway does not know the token in --token or MOONGATE_TOKEN. It may be "
               "mistyped or withdrawn";
    return "the gateway has another token. If you have just changed it, run `moongate ctl reload`";
}

static int refuse(const struct ctl_request *request, long status, struct answer answer) {
    const struct tape_item *code = tape_member(answer.value, "code");
    const struct tape_item *sent = tape_member(answer.value, "sent");
    const struct tape_item *message = tape_member(answer.value, "message");
    struct error error;
    if (!tape_is(code, TAPE_STR) || !tape_is(message, TAPE_STR)) {
        error_set(&error, "the answer, with status %ld, is not a gateway's", status);
        return complain(&error, EXIT_UNREACHABLE);
    }
    if (request->json)
        view_line(stdout, answer.text);
    struct slice cause = status == 401 ? slice_text(why_unknown(request)) : tape_bytes(message);
    error_set(&error, "%.*s: %.*s%s", (int)fmin(code->size, 100), code->bytes,
              (int)fmin((double)cause.size, 800), cause.bytes,
              !sent           ? ""
              : is_true(sent) ? " (it was sent to the device)"
                              : " (nothing was sent to the device)");
    if (slice_is(tape_bytes(code), "offline"))
        error_set(&error, "%s; `moongate ctl record ID` says whether it is known, and why it left",
                  error.text);
    return complain(&error, EXIT_FAILURE);
}

static bool wants_next_page(struct ctl_request *request, const struct tape_item *page) {
    if (request_given(request, "--follow"))
        return true;
    if (!request->verb->paged || request_given(request, "--limit") ||
        request_given(request, "--last"))
        return false;
    if (!request->verb->endless || is_true(tape_member(page, "more")))
        return true;
    /* Only asking for the next page confirms this one. */
    return request_given(request, "--confirm") && tape_number(tape_member(page, "lag")) > 0;
}

static int conclude(struct progress *progress, const struct api_call *call) {
    struct ctl_request *request = progress->request;
    struct answer answer = {buffer_slice(call->answer)};
    if (call->status == 200 && request->verb->streams)
        return EXIT_SUCCESS; /* a stream or a download has ended */
    struct json_document json = json_open(answer.text);
    answer.value = json.root;
    int status = EXIT_SUCCESS;
    if (call->status / 100 == 2 && answer.value)
        show(progress, answer);
    else
        status = refuse(request, call->status, answer);
    const struct tape_item *events = tape_member(answer.value, "events");
    progress->has_events |= tape_is(events, TAPE_ARRAY) && events->size;
    const struct tape_item *next = tape_member(answer.value, "next");
    if (tape_is(next, TAPE_STR) && wants_next_page(request, answer.value))
        progress->next = memory_copy(next->bytes, next->size);
    json_close(&json);
    return status;
}

static int call_once(struct api *api, struct progress *progress) {
    struct ctl_request *request = progress->request;
    struct buffer *target = NULL, *body = NULL;
    struct api_call call = {request->verb->method, .on_event = on_event, .context = progress,
                            .file = progress->file};
    /* A call that names a sink confirms everything up to `after`. */
    if (request_given(request, "--sink") && request_given(request, "--after") &&
        !request_given(request, "--confirm"))
        *request_value(request, "--sink") = NULL;
    const char *operand = write_target(&target, request);
    call.body = request->verb->body ? operand : write_body(&body, request);
    if (progress->body)
        call.body = (const char *)buffer_slice(progress->body).bytes;
    call.upload = progress->upload;
    call.target = buffer_slice(target);
    /* The gateway reports a bad number, so here it is only clamped. */
    const char *wait =
        request_given(request, request_given(request, "--wait") ? "--wait" : "--timeout");
    if (!request->verb->streams)
        call.timeout = CALL_SECONDS + request->verb->extra_seconds +
                       (wait ? (long)fmin(fmax(strtod(wait, NULL), 0), 86400) : 0);
    free(progress->next);
    progress->next = NULL;

    struct error error;
    int status = api_call(api, &call, &error) ? conclude(progress, &call)
                                              : complain(&error, EXIT_UNREACHABLE);
    buffer_release(&call.answer);
    buffer_release(&target);
    buffer_release(&body);
    return status;
}

static int call_to_file(struct api *api, struct progress *progress) {
    const struct ctl_request *request = progress->request;
    struct download download;
    struct error error;
    if (!download_open(&download, request->operands[request->operand_count - 1], &error))
        return complain(&error, EXIT_FAILURE);
    progress->file = download.file;
    int status = call_once(api, progress);
    bool saved = download_close(&download, status == EXIT_SUCCESS, &error);
    return saved ? status : complain(&error, EXIT_FAILURE);
}

FILE *request_open_input(const char *path, struct error *error) {
    FILE *file = strcmp(path, "-") ? fopen(path, "re") : fdopen(dup(STDIN_FILENO), "r");
    int first = file ? getc(file) : EOF; /* A folder opens, and fails only here. */
    if (file && !ferror(file)) {
        ungetc(first, file);
        return file;
    }
    error_set(error, "cannot read %s: %s", path, strerror(errno));
    if (file)
        fclose(file);
    return NULL;
}

static int call_with_input(struct api *api, struct progress *progress) {
    struct ctl_request *request = progress->request;
    struct error error;
    bool ready;
    if (request->verb->uploads) {
        progress->upload =
            request_open_input(request->operands[request->operand_count - 1], &error);
        ready = progress->upload != NULL;
    } else {
        ready = request->verb->make_body(request, &progress->body, &error);
        buffer_append(&progress->body, slice_of("", 1));
    }
    int status = ready ? call_once(api, progress) : complain(&error, EXIT_FAILURE);
    buffer_release(&progress->body);
    if (progress->upload)
        fclose(progress->upload);
    return status;
}

/* It speaks up only where a person looks for what an edit should have changed. */
static void remind_of_reload(const struct api *api, const struct ctl_request *request) {
    const struct verb *verb = request->verb;
    if (!api->needs_reload || request->json || verb->downloads || strcmp(verb->method, "GET") != 0)
        return;
    struct error note;
    error_set(&note, "%s has changed since the gateway loaded it; `moongate ctl reload` applies it",
              request->location.config);
    complain(&note, EXIT_SUCCESS);
}

static bool names_new_id(struct api *api, const struct ctl_request *request) {
    struct buffer *target = NULL;
    write_target(&target, request);
    struct api_call call = {"GET", .target = buffer_slice(target), .timeout = CALL_SECONDS};
    bool is_new = api_call(api, &call, &(struct error){0}) && call.status == 404;
    buffer_release(&call.answer);
    buffer_release(&target);
    return is_new;
}

/* An overlap keeps an old secret, so its device should be there already. */
static bool expects_known_id(struct ctl_request *request) {
    return request->verb->doubts_new_id ||
           (!strcmp(request->verb->name, "register") && request_given(request, "--overlap"));
}

/* A reader that goes on from a cursor or a sink expects to find nothing at times. */
static bool searches_events(struct ctl_request *request) {
    return !strcmp(request->verb->name, "events") &&
           (request_given(request, "--topic") || request_given(request, "--device")) &&
           !request_given(request, "--after") && !request_given(request, "--sink");
}

static int call_for_all_pages(struct api *api, struct progress *progress) {
    struct ctl_request *request = progress->request;
    const struct verb *verb = request->verb;
    int status = verb->uploads || verb->make_body ? call_with_input(api, progress)
                 : verb->downloads                ? call_to_file(api, progress)
                                                  : call_once(api, progress);
    while (progress->next && !ferror(stdout)) {
        if (request_given(request, "--last"))
            *request_value(request, "--last") = NULL;
        *request_value(request, "--after") = progress->next;
        status = call_once(api, progress);
    }
    free(progress->next);
    return status;
}

/* Also points out a success that a typo would explain. */
static int call_with_hints(struct api *api, struct ctl_request *request) {
    struct progress progress = {request, .first = true};
    bool is_new_id = !request->json && expects_known_id(request) && names_new_id(api, request);
    bool is_search = !request->json && searches_events(request);
    int status = call_for_all_pages(api, &progress);
    if (status == EXIT_SUCCESS && is_new_id)
        fputs("moongate ctl: the gateway did not know this id; check its spelling\n", stderr);
    if (status == EXIT_SUCCESS && is_search && !progress.has_events)
        fputs("moongate ctl: no stored event matches; `moongate ctl events --last 10` shows some "
              "topics and ids\n",
              stderr);
    return status;
}

int request_run(struct ctl_request *request) {
    struct api api;
    struct error error;
    request->location.only_reloads = request->verb->only_reloads;
    if (!api_open(&api, request->location, &error))
        return complain(&error, EXIT_UNREACHABLE);
    if (request_given(request, "--key") &&
        !api_add_key(&api, request_given(request, "--key"), &error)) {
        api_close(&api);
        return complain(&error, EXIT_FAILURE);
    }
    remind_of_reload(&api, request);
    if (request_given(request, "--follow") && !request_given(request, "--wait"))
        *request_value(request, "--wait") = FOLLOW_WAIT;
    int status = call_with_hints(&api, request);
    api_close(&api);
    if (!ferror(stdout))
        return status;
    error_set(&error, "cannot write to standard output");
    return complain(&error, EXIT_FAILURE);
}
