/* The `listener` blocks. */
#include <sys/stat.h>

#include "base/bucket.h"
#include "base/memory.h"
#include "config/block.h"
#include "config/tls.h"

#define ROW(field, type) OPTION_FIELD(struct listener_config, field, type)

const char *const TRANSPORT_NAMES[] = {"tcp", "websocket", "udp", NULL};
static const char *const POLICIES[] = {"pause", "busy", "shed", "close", NULL};

/* A peer takes no descriptor, so nothing else would limit their number. */
enum { UDP_PEERS = 65536, UDP_LARGEST = 65507 };

// clang-format off
static const struct option ROWS[] = {
    {ROW(listen, ADDRESS), "`HOST:PORT`; `[::]:PORT` takes IPv6 and IPv4; port 0 is any free one"},
    {ROW(connect, TEXT), "In place of `listen`: the `HOST:PORT` of a device to [dial](transports.md#dial-out)"},
    {ROW(script, SCRIPT), "The name of a [shipped script](shipped-protocols.md), or the Lua file that returns the protocol"},
    {ROW(scripts, SCRIPT), "In place of `script`: several, which [share the port](shared-ports.md)",
     .traits = OPTION_LIST},
    {ROW(settings, DATA), "Plain data for the script, as `gw.settings`",
     .usual_text = "`{}`"},
    {ROW(keep_frames, FRACTION), "Seconds to [keep each frame's bytes](kept-frames.md), so that they can be decoded again",
     0, 0, 100 * 365 * 86400.0},
    {ROW(files, PATH), "The folder that `conn:send_file` and `gw.file` read from",
     .usual_text = "files"},

    {ROW(transport, CHOICE), "What carries the frames; see [Transports](transports.md)",
     .choices = TRANSPORT_NAMES},
    {ROW(tls, TABLE), "Turns [TLS](transports.md#tls) on. A reload reads its files again",
     .table = &TLS_OPTIONS},
    {ROW(proxy_protocol, NETWORK), "Networks whose connections begin with a PROXY header, such as `{ \"10.0.0.0/8\" }`",
     .traits = OPTION_LIST},
    {ROW(handshake_timeout, DURATION), "Close unless the transport's handshakes end in this time",
     30, 0.001, OPTION_LONGEST},
    {ROW(connect_timeout, DURATION), "With `connect`: the time to resolve the host, and to reach each of its addresses",
     10, 0.001, OPTION_LONGEST},
    {ROW(max_backoff, DURATION), "With `connect`: the longest rest between two attempts",
     60, 0.001, OPTION_LONGEST},
    {ROW(allow_io, FLAG), "Give the script `io`, whose calls block its worker"},
    {ROW(allow_os, FLAG), "Give it all of `os`, with `execute` and `exit`"},
    {ROW(allow_ffi, FLAG), "Let it require `ffi` and C modules, which no limit applies to"},

    {ROW(max_frame, SIZE), "The largest length in a frame from a device, and of a body once inflated. MQTT's default is 4 MiB",
     MIB, 16, 128 * MIB, OPTION_PROPOSABLE},
    {ROW(max_login_frame, SIZE), "The largest body that is decoded for a device that has yet to log in",
     16 * KIB, 16, 128 * MIB},
    {ROW(max_decoded, SIZE), "The most Lua memory that one body may become",
     16 * MIB, KIB, 16 * GIB},
    {ROW(deflate_above, SIZE), "Compress bodies to the device that are larger than this",
     0, 0, GIB},
    {ROW(low_watermark, SIZE), "Reading resumes when waiting output falls to this",
     128 * KIB, 0, GIB},
    {ROW(high_watermark, SIZE), "Reading pauses when waiting output passes this",
     256 * KIB, 1, GIB},
    {ROW(max_output, SIZE), "The connection closes when waiting output would pass this",
     8 * MIB, 16, GIB},
    {ROW(input_watermark, SIZE), "Reading pauses when frames queued behind a waiting handler pass this",
     256 * KIB, 1, GIB},
    {ROW(max_input, SIZE), "The same while a request awaits the device's reply; past it, the request fails",
     8 * MIB, 1, GIB},
    {ROW(overload, CHOICE), "What becomes of frames that [wait too long](limits.md#a-full-worker) for their handler",
     .choices = POLICIES},
    {ROW(overload_after, DURATION), "How long that is",
     1, 0.001, 600},

    {ROW(idle_timeout, DURATION), "No whole frame was read",
     960, 0, OPTION_LONGEST, OPTION_PROPOSABLE},
    {ROW(write_idle_timeout, DURATION), "Nothing was written",
     0, 0, OPTION_LONGEST, OPTION_PROPOSABLE},
    {ROW(all_idle_timeout, DURATION), "Neither was read nor written",
     0, 0, OPTION_LONGEST, OPTION_PROPOSABLE},
    {ROW(ping_interval, DURATION), "Ping a device that was silent for this long",
     0, 0, OPTION_LONGEST, OPTION_PROPOSABLE},
    {ROW(ping_timeout, DURATION), "Close if no frame follows that ping; with 0, ping again instead",
     30, 0, OPTION_LONGEST, OPTION_PROPOSABLE},
    {ROW(login_timeout, DURATION), "Close without a login; [stands still](operations.md#timeouts) while a login handler is queued or waiting",
     30, 0, OPTION_LONGEST, OPTION_PROPOSABLE},
    {ROW(partial_timeout, DURATION), "Close this long after the last byte of an unfinished frame",
     30, 0, OPTION_LONGEST, OPTION_PROPOSABLE},
    {ROW(write_timeout, DURATION), "Close if the device takes none of the waiting output",
     120, 0, OPTION_LONGEST, OPTION_PROPOSABLE},
    {ROW(slow_reader_timeout, DURATION), "Close if output that passed `high_watermark` is not down to `low_watermark` in this time",
     600, 0, OPTION_LONGEST, OPTION_PROPOSABLE},
    {ROW(close_timeout, DURATION), "Time that a closing connection gets to flush",
     5, 0.001, OPTION_LONGEST, OPTION_PROPOSABLE},

    {ROW(max_connections, COUNT), "Past it, a [stranger makes room](limits.md#strangers), or the new connection is closed",
     0, 0, 16e6, .usual_text = "what the descriptor limit allows; for UDP, 65536"},
    {ROW(max_connections_per_ip, COUNT), "The same for one IPv4 address or IPv6 /64; 0 for no limit",
     20000, 0, 16e6},
    {ROW(max_connections_before_login, COUNT), "The same for those with a handshake or a login to come; 0 for no limit",
     50000, 0, 16e6, .usual_text = "50000; with `tls`, 10000"},
    {ROW(accept_rate, COUNT), "Connections accepted a second; further ones wait. 0 for no limit",
     25000, 0, BUCKET_RATE_LIMIT},
    {ROW(message_rate, COUNT), "Frames of one connection handled a second; further ones wait. 0 for no limit",
     100000, 0, BUCKET_RATE_LIMIT},
    {ROW(max_commands, COUNT), "Commands that may be under way for one connection; further ones are `busy`",
     64, 1, 10000},
    {ROW(backlog, COUNT), "Connections that the kernel holds until they are accepted",
     4096, 1, 1e6},
    {ROW(no_delay, FLAG), "`TCP_NODELAY`",
     true},
    {ROW(keepalive, DURATION), "Silence before the kernel sends TCP keepalive probes",
     0, 0, 32767},
    {ROW(receive_buffer, SIZE), "`SO_RCVBUF`",
     0, 0, GIB, .usual_text = "the kernel's"},
    {ROW(send_buffer, SIZE), "`SO_SNDBUF`",
     0, 0, GIB, .usual_text = "the kernel's"},
    {ROW(reuse_port, FLAG), "`SO_REUSEPORT`, so that several gateways share the port"},
};
// clang-format on

/* Keeps `lower` at most `upper`. A limit left at its default makes way for one that was set. */
static bool order_limits(struct block block, const char *lower_key, uint64_t *lower,
                         const char *upper_key, uint64_t upper, struct error *error) {
    if (*lower <= upper)
        return true;
    if (!block_gives(block, lower_key)) {
        *lower = upper / 2;
        return true;
    }
    error_set(error, "\"%s\" is more than \"%s\" (%zu)", lower_key, upper_key, (size_t)upper);
    return block_blame(block, lower_key, error);
}

/* Fails at the first of `keys`, which end in NULL, that the block gives. */
static bool forbid(struct block block, const char *const *keys, const char *why,
                   struct error *error) {
    for (; *keys; keys++) {
        if (block_gives(block, *keys))
            return block_fail(block, *keys, error, "\"%s\" %s", *keys, why);
    }
    return true;
}

static bool check_connect(const struct listener_config *it, struct block block,
                          struct error *error) {
    static const char *const KEYS[] = {
        "listen", "tls", "proxy_protocol", "max_connections", "backlog", "reuse_port", NULL};
    struct host_port target = {0};
    if (!address_split(&target, it->connect, error))
        error_set(error, "\"connect\" is not usable: %s", error->text);
    else if (!target.port)
        error_set(error, "\"connect\" needs a port other than 0");
    else if (it->transport != TRANSPORT_TCP)
        error_set(error, "\"connect\" works only with transport = \"tcp\"");
    else
        return forbid(block, KEYS, "does not go with \"connect\"", error);
    return block_blame(block, "connect", error);
}

static bool check_listen(const struct config *config, const struct listener_config *it,
                         struct block block, struct error *error) {
    static const char *const KEYS[] = {"connect_timeout", "max_backoff", NULL};
    if (!block_gives(block, "listen"))
        return block_fail(block, NULL, error,
                          "\"listen\" is missing; give an address like \"0.0.0.0:9000\", or "
                          "\"connect\" to dial a device");
    for (const struct listener_config *other = config->listeners; other < it; other++) {
        if (it->listen.port && !memcmp(&other->listen, &it->listen, sizeof it->listen) &&
            listener_has_datagrams(other) == listener_has_datagrams(it))
            return block_fail(block, "listen", error, "listener \"%s\" has the same address",
                              other->block.name);
    }
    return forbid(block, KEYS, "needs \"connect\"", error);
}

static bool complete_udp(struct listener_config *it, struct block block, struct error *error) {
    static const char *const KEYS[] = {"tls",      "proxy_protocol", "backlog",
                                       "no_delay", "keepalive",      NULL};
    if (!it->max_connections)
        it->max_connections = UDP_PEERS;
    if (it->max_output > UDP_LARGEST) /* so that a frame that cannot be sent raises in the script */
        it->max_output = UDP_LARGEST;
    return forbid(block, KEYS, "does not go with transport = \"udp\"", error);
}

static bool check_scripts(const struct listener_config *it, struct block block,
                          struct error *error) {
    if (!block_gives(block, "scripts"))
        return it->script.name || block_fail(block, NULL, error, "\"script\" is missing");
    if (!it->scripts.count || it->scripts.count > SCRIPTS_PER_LISTENER)
        return block_fail(block, "scripts", error, "\"scripts\" must have from 1 to %d items",
                          SCRIPTS_PER_LISTENER);
    if (it->transport == TRANSPORT_WEBSOCKET)
        return block_fail(block, "scripts", error,
                          "\"scripts\" does not go with transport = \"websocket\", since a script "
                          "answers the upgrade before any frame");
    return forbid(block, (const char *const[]){"script", NULL}, "does not go with \"scripts\"",
                  error);
}

static bool check_listener(struct config *config, struct block block, struct error *error) {
    struct listener_config *it = CONTAINER_OF(block.values, struct listener_config, block);
    if (!check_scripts(it, block, error))
        return false;
    if (it->transport == TRANSPORT_WEBSOCKET && !MOONGATE_WEBSOCKET)
        return block_fail(block, "transport", error,
                          "this moongate was built without WebSocket (MOONGATE_WEBSOCKET)");
    if (!(it->connect ? check_connect(it, block, error) : check_listen(config, it, block, error)))
        return false;
    if (listener_has_datagrams(it) && !complete_udp(it, block, error))
        return false;
    if (it->tls.block.line && !tls_complete(block_nested(&block, "tls"), error))
        return false;
    /* An unfinished handshake takes about 46 KB that `buffer_memory` does not see. */
    if (it->tls.block.line && !block_gives(block, "max_connections_before_login"))
        it->max_connections_before_login = 10000;
    return order_limits(block, "high_watermark", &it->high_watermark, "max_output", it->max_output,
                        error) &&
           order_limits(block, "low_watermark", &it->low_watermark, "high_watermark",
                        it->high_watermark, error) &&
           order_limits(block, "input_watermark", &it->input_watermark, "max_input", it->max_input,
                        error);
}

bool listener_check_files(const struct config *config, const struct listener_config *listener,
                          struct error *error) {
    struct config_block values = listener->block;
    struct block block = {&LISTENER_OPTIONS, &values, &config->source};
    struct stat folder;
    return !block_gives(block, "files") ||
           (!stat(listener->files, &folder) && S_ISDIR(folder.st_mode)) ||
           block_fail(block, "files", error, "there is no folder %s", listener->files);
}

const struct option_table LISTENER_OPTIONS = {"listener", ROWS, COUNT_OF(ROWS),
                                              OPTION_MANY(listeners, listener_count),
                                              .complete = check_listener};
