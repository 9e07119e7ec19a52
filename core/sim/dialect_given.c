/* Any protocol that answers each frame with one frame: the user gives the frames, as hex or text.
 */
#include "sim/carrier.h"
#include "sim/dialect.h"
#include "wire/hex.h"

enum { REPLY_LIMIT = 16 << 20 };

bool dialect_parse_text(struct buffer **out, struct slice text, struct error *error) {
    (void)error;
    buffer_append(out, text);
    return true;
}

static bool has_lines(const struct plan *plan) {
    return plan->dialect->is_text && !plan->carrier->keeps_messages;
}

static void log_in(const struct plan *plan, uint64_t device, struct buffer **out) {
    struct slice frame = plan->logins.items[device % plan->logins.count];
    if (plan->dialect->is_text)
        plan_expand(plan, device, frame, buffer_append, out);
    else
        buffer_append(out, frame);
    buffer_append(out, slice_of("\n", has_lines(plan)));
}

static void report(const struct plan *plan, uint32_t sequence, struct slice body,
                   struct buffer **out) {
    (void)sequence;
    buffer_append(out, body);
    buffer_append(out, slice_of("\n", has_lines(plan)));
}

/* Of the reply at the front of `input`, or SIZE_MAX if that cannot be told yet. */
static size_t reply_size(const struct hearing *hearing, struct slice input) {
    const struct plan *plan = hearing->plan;
    if (!hearing->logged_in && plan->login_reply_size)
        return plan->login_reply_size;
    if (plan->reply_size)
        return plan->reply_size;
    if (!plan->reply_end && plan->carrier->keeps_messages)
        return input.size;
    /* From the second byte, since one marker may both start and end a frame. */
    struct slice end = plan->reply_end ? buffer_slice(plan->reply_end) : slice_text("\n");
    const uint8_t *at = memmem(input.bytes + 1, input.size - 1, end.bytes, end.size);
    return at ? (size_t)(at - input.bytes) + end.size : SIZE_MAX;
}

static enum heard_kind hear(struct hearing *hearing, struct slice *input) {
    size_t size = reply_size(hearing, *input);
    if (size > input->size)
        return input->size > REPLY_LIMIT ? HEARD_FAULT : HEARD_NOTHING;
    hearing->body = slice_take(input, size);
    return HEARD_REPLY;
}

static bool starts_with(struct slice expected, struct slice body) {
    return body.size >= expected.size && slice_equal(expected, slice_take(&body, expected.size));
}

const struct dialect DIALECT_HEX = {
    .name = "hex",
    .parse = hex_decode,
    .log_in = log_in,
    .report = report,
    .hear = hear,
    .meets = starts_with,
};

const struct dialect DIALECT_TEXT = {
    .name = "text",
    .is_text = true,
    .parse = dialect_parse_text,
    .log_in = log_in,
    .report = report,
    .hear = hear,
    .meets = starts_with,
};
