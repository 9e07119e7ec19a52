/* Routes that list, show and kick the devices that are online. */
#include "admin/query.h"
#include "admin/routes.h"
#include "wire/pack.h"

enum { USUAL_PAGE = 100, PAGE_LIMIT = 1000 };

struct page {
    const struct config *config;
    struct slice prefix;
    uint64_t limit, count;
    struct buffer *devices; /* msgpack, one after another */
    struct buffer *last_id;
    bool more;
};

static void pack_device(struct buffer **out, const struct config *config, struct slice id,
                        struct slice tenant, const struct presence *presence) {
    uint64_t since_ms = presence->session / 1000;
    pack_map(out, 8);
    pack_text(out, "id");
    pack_string(out, id);
    pack_text(out, "node");
    pack_text(out, config->cluster.node);
    pack_text(out, "listener");
    pack_text(out, config->listeners[presence->listener].block.name);
    pack_text(out, "peer");
    pack_text(out, address_format(&presence->peer).text);
    pack_text(out, "session");
    pack_uint64(out, presence->session);
    pack_text(out, "since");
    pack_number(out, (double)since_ms / 1000);
    pack_text(out, "attached");
    (presence->attached ? pack_true : pack_false)(out);
    pack_text(out, "tenant");
    if (tenant.size)
        pack_string(out, tenant);
    else
        pack_nil(out);
}

static bool add_to_page(void *context, struct slice id, struct slice tenant,
                        const struct presence *presence) {
    struct page *page = context;
    if (id.size < page->prefix.size || memcmp(id.bytes, page->prefix.bytes, page->prefix.size) != 0)
        return false;
    page->more = page->count == page->limit;
    if (page->more)
        return false;
    page->count++;
    pack_device(&page->devices, page->config, id, tenant, presence);
    buffer_clear(page->last_id);
    buffer_append(&page->last_id, id);
    return true;
}

static void page_free(struct page *page) {
    buffer_release(&page->devices);
    buffer_release(&page->last_id);
}

/* The least id that has the prefix and comes after `after`. */
static struct slice page_start(struct slice prefix, struct slice after) {
    if (!after.bytes)
        return prefix;
    after.size++; /* with its NUL, it is the very next id */
    int order =
        memcmp(after.bytes, prefix.bytes, after.size < prefix.size ? after.size : prefix.size);
    return order > 0 || (order == 0 && after.size > prefix.size) ? after : prefix;
}

static void list_devices(struct request *request) {
    struct slice prefix = query_text(request, "prefix");
    struct page page = {request->admin->config, prefix.bytes ? prefix : slice_text(""), USUAL_PAGE};
    if (!query_count(request, "limit", 1, PAGE_LIMIT, &page.limit))
        return;
    registry_visit(request->admin->bus->registry,
                   page_start(page.prefix, query_text(request, "after")), add_to_page, &page);

    struct buffer **out = request_pack(request);
    pack_map(out, 2);
    pack_text(out, "devices");
    pack_array(out, page.count);
    buffer_append(out, buffer_slice(page.devices));
    pack_text(out, "next");
    if (page.more)
        pack_string(out, buffer_slice(page.last_id));
    else
        pack_nil(out);
    request_answer(request, MHD_HTTP_OK, buffer_slice(*out));
    page_free(&page);
}

static void fail_offline(struct request *request) {
    request_fail(request, MHD_HTTP_NOT_FOUND, "offline", "the device is offline");
}

static void get_device(struct request *request) {
    struct slice id = request->arguments[0];
    struct page page = {request->admin->config, .prefix = id, .limit = 1};
    registry_visit(request->admin->bus->registry, id, add_to_page, &page);
    if (buffer_size(page.last_id) == id.size)
        request_answer(request, MHD_HTTP_OK, buffer_slice(page.devices));
    else
        fail_offline(request);
    page_free(&page);
}

static void kick_device(struct request *request) {
    if (bus_kick(request->admin->bus, request->arguments[0], REASON_KICKED))
        request_answer_ok(request, MHD_HTTP_OK);
    else
        fail_offline(request);
}

static const struct route ROUTES[] = {
    {"GET", "/v1/devices", list_devices, {"after", "limit", "prefix"}},
    {"GET", "/v1/devices/{id}", get_device},
    {"DELETE", "/v1/devices/{id}", kick_device},
};

const struct route_group DEVICE_ROUTES = {ROUTES, COUNT_OF(ROUTES)};
