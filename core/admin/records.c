/* Routes that read the registry and the refused list. */
#include "admin/records.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "admin/handlers.h"
#include "admin/query.h"
#include "bus/to_store.h"
#include "wire/json.h"

enum { USUAL_PAGE = 100, STORE_TIMEOUT_MS = 45000 };

static void pack_time(struct buffer **out, uint64_t ms) {
    if (ms)
        pack_double(out, (double)ms / 1000);
    else
        pack_nil(out);
}

static void pack_latest(struct buffer **out, struct slice scope, struct slice values) {
    struct latest value;
    size_t count = 0;
    for (struct slice rest = values; latest_take(&rest, &value);)
        count += tenant_sees(scope, value.tenant);
    pack_map(out, count);
    while (latest_take(&values, &value)) {
        if (!tenant_sees(scope, value.tenant))
            continue;
        pack_string(out, value.topic);
        pack_map(out, 2);
        pack_time(pack_key(out, "time"), value.time);
        buffer_append(pack_key(out, "data"), value.data);
        if (!value.data.size)
            pack_nil(out);
    }
}

static void pack_refusal_members(struct buffer **out, const struct device_record *record) {
    pack_string(pack_key(out, "cause"), record->refused_cause);
    pack_string(pack_key(out, "listener"), record->refused_listener);
    pack_string(pack_key(out, "peer"), record->refused_peer);
}

static void pack_record(struct buffer **out, struct slice scope, const struct device_record *record,
                        bool incomplete) {
    static const char *const SOURCES[] = {"", "login", "list", "api"};
    pack_map(out, 12U + incomplete + (record->overlap_until != 0));
    pack_string(pack_key(out, "id"), record->id);
    pack_text(pack_key(out, "source"), SOURCES[record->source]);
    pack_bool(pack_key(out, "enabled"), record->enabled);
    pack_string_or_nil(pack_key(out, "tenant"), record->tenant);
    buffer_append(pack_key(out, "attributes"), record->attributes);
    if (!record->attributes.size)
        pack_map(out, 0);
    pack_bool(pack_key(out, "online"), record->online);
    pack_string_or_nil(pack_key(out, "listener"), record->listener);
    pack_string_or_nil(pack_key(out, "peer"), record->peer);
    pack_time(pack_key(out, "last_heard"), record->last_heard);
    pack_key(out, "last_offline");
    if (record->offline_time) {
        pack_map(out, 2);
        pack_time(pack_key(out, "time"), record->offline_time);
        pack_string(pack_key(out, "reason"), record->offline_reason);
    } else {
        pack_nil(out);
    }
    pack_key(out, "last_refused");
    if (record->refused_last_us) {
        pack_map(out, 4);
        pack_time(pack_key(out, "time"), record->refused_last_us / 1000);
        pack_refusal_members(out, record);
    } else {
        pack_nil(out);
    }
    if (record->overlap_until) {
        pack_map(pack_key(out, "rotation"), 2);
        pack_time(pack_key(out, "expires"), record->overlap_until);
        pack_bool(pack_key(out, "switched"), record->has_switched);
    }
    pack_latest(pack_key(out, "latest"), scope, record->latest);
    if (incomplete)
        pack_text(pack_key(out, "incomplete"), RECORDS_INCOMPLETE);
}

/* Answers {NAME: [items], next, incomplete}, and releases the items. */
static void answer_page(struct request *request, const char *name, struct buffer *items,
                        const char *next, bool incomplete) {
    struct buffer **json = &request->admin->json;
    buffer_clear(*json);
    buffer_printf(json, "{\"%s\":[", name);
    buffer_append(json, buffer_slice(items));
    buffer_printf(json, "],\"next\":");
    if (next[0])
        json_from_text(json, slice_text(next));
    else
        buffer_printf(json, "null");
    if (incomplete)
        buffer_printf(json, ",\"incomplete\":\"%s\"", RECORDS_INCOMPLETE);
    buffer_printf(json, "}");
    request_answer_json(request, MHD_HTTP_OK, buffer_slice(*json));
    buffer_release(&items);
}

/* A record puts three levels around an event's data, which may nest as deeply as any value. */
static void append_item(struct buffer **items, struct slice msgpack) {
    struct tape tape = {.extra_depth = 3};
    if (buffer_size(*items))
        buffer_append(items, slice_text(","));
    if (json_fault(&tape, msgpack))
        buffer_append(items, slice_text("null"));
    else
        json_from_item(items, tape.items);
    tape_release(&tape);
}

bool records_is_answer(struct request *request, const struct message *answer, unsigned kind) {
    if (answer && answer->kind == kind)
        return true;
    if (answer)
        request_answer(request, MHD_HTTP_SERVICE_UNAVAILABLE, outcome_payload(answer));
    else
        request_timed_out(request, "the store did not answer");
    return false;
}

/* Returns the page, or else answers with the failure and returns NULL. */
static const struct registry_page *page_of(struct request *request, const struct message *answer) {
    return records_is_answer(request, answer, REGISTRY_ANSWER)
               ? &FIELDS(answer, REGISTRY_ANSWER)->page
               : NULL;
}

static void ask(struct request *request, const struct registry_query *query, struct slice ids,
                request_continuation *continuation) {
    struct caller caller = request_await(request, STORE_TIMEOUT_MS, continuation);
    request_send(request, request->admin->bus->remote_devices ? BUS_CLUSTER : BUS_STORE,
                 MESSAGE(STORE_READ_REGISTRY, caller, *query), ids);
}

static void fail_unknown(struct request *request) {
    request_fail(request, MHD_HTTP_NOT_FOUND, "unknown_device",
                 "the device is not listed, was not added and has never logged in; if it has "
                 "tried, `moongate ctl refused` says why it could not");
}

static void conclude_record(struct request *request, const struct message *answer) {
    const struct registry_page *page = page_of(request, answer);
    if (!page)
        return;
    struct slice rest = BYTES(answer, REGISTRY_ANSWER);
    struct device_record record;
    if (device_record_take(&rest, &record)) {
        struct buffer **out = request_pack(request), *json = NULL;
        pack_record(out, request_tenant(request), &record, page->incomplete);
        append_item(&json, buffer_slice(*out));
        request_answer_json(request, MHD_HTTP_OK, buffer_slice(json));
        buffer_release(&json);
    } else if (page->incomplete) {
        request_unavailable(request, "unreachable", "%s", RECORDS_INCOMPLETE);
    } else {
        fail_unknown(request);
    }
}

void get_record(struct request *request) {
    struct slice id = request->arguments[0];
    struct registry_query query = {.limit = 1, .with_latest = true};
    if (id.size > DEVICE_ID_LIMIT || memchr(id.bytes, 0, id.size))
        fail_unknown(request);
    else if (query_tenant(request, query.filter.tenant))
        ask(request, &query, slice_of(id.bytes, id.size + 1), conclude_record);
}

static void conclude_list(struct request *request, const struct message *answer) {
    const struct registry_page *page = page_of(request, answer);
    if (!page)
        return;
    struct buffer *items = NULL;
    struct slice rest = BYTES(answer, REGISTRY_ANSWER);
    for (struct device_record record; device_record_take(&rest, &record);) {
        struct buffer **out = request_pack(request);
        pack_record(out, request_tenant(request), &record, false);
        append_item(&items, buffer_slice(*out));
    }
    answer_page(request, "devices", items, page->next, page->incomplete);
}

bool records_read_filter(struct request *request, struct registry_filter *filter) {
    for (const char *const *name = REGISTRY_FILTER_NAMES; *name; name++) {
        struct slice text = query_text(request, *name);
        struct error error;
        if (text.bytes && !registry_filter_set(filter, *name, text, &error))
            return request_bad(request, "%s", error.text);
    }
    return query_tenant(request, filter->tenant);
}

void list_registry(struct request *request) {
    struct registry_query query = {.with_latest = true};
    uint64_t limit = USUAL_PAGE;
    if (!records_read_filter(request, &query.filter) ||
        !query_count(request, "limit", 1, REGISTRY_PAGE_LIMIT, &limit))
        return;
    query.limit = (uint32_t)limit;
    registry_copy_id(query.after, query_text(request, "after"));
    ask(request, &query, NO_BYTES, conclude_list);
}

static void pack_refused(struct buffer **out, const struct device_record *entry) {
    pack_map(out, 8);
    pack_string_or_nil(pack_key(out, "id"), entry->id);
    pack_refusal_members(out, entry);
    pack_uint64(pack_key(out, "count"), entry->refused_count);
    pack_time(pack_key(out, "first"), entry->refused_first);
    pack_time(pack_key(out, "last"), entry->refused_last_us / 1000);
    pack_string_or_nil(pack_key(out, "detail"), entry->refused_detail);
}

static int compare_newest_first(const void *one, const void *other) {
    const struct device_record *a = one, *b = other;
    return (a->refused_last_us < b->refused_last_us) - (a->refused_last_us > b->refused_last_us);
}

/* The whole list is small, so it is filtered and cut into pages here. */
struct refused_page {
    struct registry_filter filter;
    uint64_t after, limit;
};

static bool read_refused_page(struct request *request, struct refused_page *page) {
    *page = (struct refused_page){.after = UINT64_MAX, .limit = USUAL_PAGE};
    return records_read_filter(request, &page->filter) &&
           query_count(request, "after", 0, TAPE_EXACT_LIMIT, &page->after) &&
           query_count(request, "limit", 1, REGISTRY_PAGE_LIMIT, &page->limit);
}

static void conclude_refused(struct request *request, const struct message *answer) {
    const struct registry_page *found = page_of(request, answer);
    struct refused_page page;
    if (!found || !read_refused_page(request, &page))
        return;
    struct buffer *array = NULL, *items = NULL;
    struct slice rest = BYTES(answer, REGISTRY_ANSWER);
    for (struct device_record entry; device_record_take(&rest, &entry);)
        if (entry.refused_last_us < page.after &&
            registry_filter_matches_id(&page.filter, entry.id))
            buffer_append(&array, slice_of(&entry, sizeof entry));
    size_t count = buffer_size(array) / sizeof(struct device_record);
    struct device_record *entries = count ? (struct device_record *)array->bytes : NULL;
    if (count)
        qsort(entries, count, sizeof *entries, compare_newest_first);
    char next[24] = "";
    for (size_t i = 0; i < count && i < page.limit; i++) {
        struct buffer **out = request_pack(request);
        pack_refused(out, &entries[i]);
        append_item(&items, buffer_slice(*out));
        if (count > page.limit)
            snprintf(next, sizeof next, "%" PRIu64, entries[i].refused_last_us);
    }
    buffer_release(&array);
    answer_page(request, "refused", items, next, found->incomplete);
}

void list_refused(struct request *request) {
    struct refused_page page;
    if (read_refused_page(request, &page))
        ask(request, &(struct registry_query){page.filter, .limit = 1, .refused = true}, NO_BYTES,
            conclude_refused);
}
