#include "wire/websocket_upgrade.h"

#include <openssl/sha.h>
#include <strings.h>

#include "wire/base64.h"

/* What `on_headers_complete` returns for the parser to stop there. */
enum { NOTHING_FOLLOWS = 2 };

static bool refuse(struct upgrade_request *request, enum http_status status, const char *fault) {
    if (!request->fault) {
        request->status = status;
        request->fault = fault;
    }
    return true;
}

static bool is_word(struct slice text, const char *word) {
    return text.size == strlen(word) && !strncasecmp((const char *)text.bytes, word, text.size);
}

/* Empty unless there is exactly one. */
static struct slice header_named(const struct upgrade_request *request, const char *name) {
    struct slice value = slice_text("");
    size_t count = 0;
    for (size_t i = 0; i < request->header_count; i++)
        if (is_word(request->headers[i].name, name))
            value = count++ ? slice_text("") : request->headers[i].value;
    return value;
}

static int on_url(http_parser *parser, const char *at, size_t size) {
    struct upgrade_request *request = parser->data;
    struct http_parser_url url;
    http_parser_url_init(&url);
    if (http_parser_parse_url(at, size, false, &url) != 0)
        return refuse(request, HTTP_STATUS_BAD_REQUEST, "the URL is malformed");
    request->path = slice_of(at + url.field_data[UF_PATH].off, url.field_data[UF_PATH].len);
    request->query = slice_of(at + url.field_data[UF_QUERY].off, url.field_data[UF_QUERY].len);
    return 0;
}

static int on_name(http_parser *parser, const char *at, size_t size) {
    struct upgrade_request *request = parser->data;
    if (request->header_count == UPGRADE_HEADER_LIMIT)
        return refuse(request, HTTP_STATUS_REQUEST_HEADER_FIELDS_TOO_LARGE,
                      "the request has more than 64 headers");
    request->headers[request->header_count++] =
        (struct upgrade_header){slice_of(at, size), slice_text("")};
    return 0;
}

static int on_value(http_parser *parser, const char *at, size_t size) {
    struct upgrade_request *request = parser->data;
    struct slice *value = &request->headers[request->header_count - 1].value;
    if (value->size)
        return refuse(request, HTTP_STATUS_BAD_REQUEST, "a header is folded over lines");
    while (size && (at[size - 1] == ' ' || at[size - 1] == '\t'))
        size--;
    *value = slice_of(at, size);
    return 0;
}

static int on_request(http_parser *parser) {
    struct upgrade_request *request = parser->data;
    request->key = header_named(request, "sec-websocket-key");
    if (!parser->upgrade || !is_word(header_named(request, "upgrade"), "websocket"))
        refuse(request, HTTP_STATUS_UPGRADE_REQUIRED, "the request does not ask for a WebSocket");
    else if (parser->method != HTTP_GET || parser->http_major != 1 || parser->http_minor < 1)
        refuse(request, HTTP_STATUS_BAD_REQUEST, "the request is not a GET of HTTP/1.1");
    else if (!slice_is(header_named(request, "sec-websocket-version"), "13"))
        refuse(request, HTTP_STATUS_UPGRADE_REQUIRED, "Sec-WebSocket-Version is not 13");
    else if (request->key.size != UPGRADE_KEY_SIZE)
        refuse(request, HTTP_STATUS_BAD_REQUEST, "Sec-WebSocket-Key is not 24 characters");
    return NOTHING_FOLLOWS;
}

static int stop_at_end(http_parser *parser) {
    *(bool *)parser->data = true;
    return NOTHING_FOLLOWS;
}

/* The first pass only finds the end, as bytes come. The second then sees each field in one piece.
 */
bool upgrade_read(struct upgrade_reader *reader, struct slice bytes,
                  struct upgrade_request *request) {
    static const http_parser_settings FIND_END = {.on_headers_complete = stop_at_end};
    static const http_parser_settings READ_FIELDS = {.on_url = on_url,
                                                     .on_header_field = on_name,
                                                     .on_header_value = on_value,
                                                     .on_headers_complete = on_request};
    http_parser *parser = &reader->parser;
    *request = (struct upgrade_request){0};
    if (!bytes.size)
        return false;
    if (!reader->held)
        http_parser_init(parser, HTTP_REQUEST);
    size_t room = UPGRADE_SIZE_LIMIT - buffer_size(reader->held);
    struct slice fitting = slice_of(bytes.bytes, bytes.size < room ? bytes.size : room);
    buffer_append(&reader->held, fitting);

    bool whole = false;
    parser->data = &whole;
    size_t used = http_parser_execute(parser, &FIND_END, (const char *)fitting.bytes, fitting.size);
    parser->data = NULL;
    if (parser->http_errno)
        return refuse(request, HTTP_STATUS_BAD_REQUEST, http_errno_description(parser->http_errno));
    if (!whole)
        return fitting.size == room && refuse(request, HTTP_STATUS_REQUEST_HEADER_FIELDS_TOO_LARGE,
                                              "the request is larger than 8 KiB");

    struct slice all = buffer_slice(reader->held);
    http_parser_init(parser, HTTP_REQUEST);
    parser->data = request;
    http_parser_execute(parser, &READ_FIELDS, (const char *)all.bytes, all.size);
    if (used < bytes.size)
        refuse(request, HTTP_STATUS_BAD_REQUEST, "bytes came before the upgrade was answered");
    return true;
}

void upgrade_accept(struct buffer **out, const uint8_t key[UPGRADE_KEY_SIZE],
                    struct slice headers) {
    static const char GUID[] = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
    uint8_t salted[UPGRADE_KEY_SIZE + sizeof GUID], digest[SHA_DIGEST_LENGTH];
    memcpy(mempcpy(salted, key, UPGRADE_KEY_SIZE), GUID, sizeof GUID);
    SHA1(salted, sizeof salted - 1, digest);

    buffer_printf(out, "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n"
                       "Connection: Upgrade\r\nSec-WebSocket-Accept: ");
    base64_encode(out, slice_of(digest, sizeof digest));
    buffer_printf(out, "\r\n%.*s\r\n", (int)headers.size, headers.bytes);
}

void upgrade_refuse(struct buffer **out, enum http_status status, struct slice headers,
                    const char *text) {
    buffer_printf(out, "HTTP/1.1 %u %s\r\n", status, http_status_str(status));
    if (status == HTTP_STATUS_UPGRADE_REQUIRED)
        buffer_printf(out, "Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\n");
    buffer_printf(out,
                  "Connection: close\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
                  "%.*s\r\n%s\n",
                  strlen(text) + 1, (int)headers.size, headers.bytes, text);
}
