#include "config/options.h"

#include "base/log.h"

#define KIB 1024.0
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

/* Connections keep their clocks in 32 bits of milliseconds. */
#define LONGEST (20 * 86400)

#define GATEWAY(field, type) #field, offsetof(struct gateway_config, field), OPTION_##type
#define LISTENER(field, type) #field, offsetof(struct listener_config, field), OPTION_##type

// clang-format off
static const struct option GATEWAY_ROWS[] = {
    {GATEWAY(reactors, COUNT), "Threads that read and write sockets",
     0, 1, 255, OPTION_FIXED, "half of the CPUs"},
    {GATEWAY(workers, COUNT), "Threads that run scripts, each with its own Lua state",
     0, 1, 255, OPTION_FIXED, "the other half"},
    {GATEWAY(pin_threads, FLAG), "Keep each reactor and worker on one CPU",
     .traits = OPTION_FIXED},
    {GATEWAY(data_dir, PATH), "Folder for what the gateway keeps on disk",
     .traits = OPTION_FIXED, .usual_text = "data"},
    {GATEWAY(handler_cpu, DURATION), "CPU time that a handler may use between two waits",
     0.25, 0.01, 3600},
    {GATEWAY(handler_timeout, DURATION), "Time that a handler may take in all",
     60, 0.001, LONGEST},
    {GATEWAY(worker_memory, SIZE), "Lua memory of one worker; past it, handlers are stopped",
     512 * MIB, 8 * MIB, 1024 * GIB},
    {GATEWAY(drain_timeout, DURATION), "Time that handlers and output get to finish at shutdown",
     30, 0, LONGEST},
    {GATEWAY(log_level, CHOICE), "The least level that is logged",
     LOG_INFO, .choices = LOG_LEVELS},
    {GATEWAY(log_format, CHOICE), "`auto` is text on a terminal and JSON elsewhere",
     LOG_AUTO, .choices = LOG_FORMATS},
};

static const struct option LISTENER_ROWS[] = {
    {LISTENER(listen, ADDRESS), "`HOST:PORT`; `[::]:PORT` takes IPv6 and IPv4; port 0 is any free one",
     .traits = OPTION_REQUIRED | OPTION_FIXED},
    {LISTENER(script, PATH), "The Lua file that returns the protocol",
     .traits = OPTION_REQUIRED},
    {LISTENER(settings, DATA), "Plain data for the script, as `gw.settings`",
     .usual_text = "`{}`"},

    {LISTENER(max_frame, SIZE), "The largest length in a frame from a device, and of a body once inflated",
     MIB, 16, 128 * MIB},
    {LISTENER(deflate_above, SIZE), "Compress bodies to the device that are larger than this",
     0, 0, GIB},
    {LISTENER(low_watermark, SIZE), "Reading resumes when waiting output falls to this",
     128 * KIB, 0, GIB},
    {LISTENER(high_watermark, SIZE), "Reading pauses when waiting output passes this",
     256 * KIB, 1, GIB},
    {LISTENER(max_output, SIZE), "The connection closes when waiting output would pass this",
     8 * MIB, 16, GIB},
    {LISTENER(input_watermark, SIZE), "Reading pauses when frames queued behind a waiting handler pass this",
     256 * KIB, 1, GIB},
    {LISTENER(max_input, SIZE), "The same while a request awaits the device's reply; past it, the request fails",
     8 * MIB, 1, GIB},

    {LISTENER(idle_timeout, DURATION), "No whole frame was read",
     960, 0, LONGEST, OPTION_PROPOSABLE},
    {LISTENER(write_idle_timeout, DURATION), "Nothing was written",
     0, 0, LONGEST, OPTION_PROPOSABLE},
    {LISTENER(all_idle_timeout, DURATION), "Neither was read nor written",
     0, 0, LONGEST, OPTION_PROPOSABLE},
    {LISTENER(ping_interval, DURATION), "Ping a device that was silent for this long",
     0, 0, LONGEST, OPTION_PROPOSABLE},
    {LISTENER(ping_timeout, DURATION), "Close if no frame follows that ping",
     30, 0.001, LONGEST, OPTION_PROPOSABLE},
    {LISTENER(login_timeout, DURATION), "Close without a login; stands still while a login handler is queued or waiting",
     30, 0, LONGEST, OPTION_PROPOSABLE},
    {LISTENER(partial_timeout, DURATION), "Close this long after the last byte of an unfinished frame",
     30, 0, LONGEST, OPTION_PROPOSABLE},
    {LISTENER(write_timeout, DURATION), "Close if the device takes none of the waiting output",
     120, 0, LONGEST, OPTION_PROPOSABLE},
    {LISTENER(close_timeout, DURATION), "Time that a closing connection gets to flush",
     5, 0.001, LONGEST, OPTION_PROPOSABLE},

    {LISTENER(max_connections, COUNT), "Further connections are closed at once",
     0, 0, 16e6, .usual_text = "what the descriptor limit allows"},
    {LISTENER(backlog, COUNT), "Connections that the kernel holds until they are accepted",
     4096, 1, 1e6, OPTION_FIXED},
    {LISTENER(no_delay, FLAG), "`TCP_NODELAY`",
     true, .traits = OPTION_FIXED},
    {LISTENER(keepalive, DURATION), "Silence before the kernel sends TCP keepalive probes",
     0, 0, 32767, OPTION_FIXED},
    {LISTENER(receive_buffer, SIZE), "`SO_RCVBUF`",
     0, 0, GIB, OPTION_FIXED, "the kernel's"},
    {LISTENER(send_buffer, SIZE), "`SO_SNDBUF`",
     0, 0, GIB, OPTION_FIXED, "the kernel's"},
    {LISTENER(reuse_port, FLAG), "`SO_REUSEPORT`, so that several gateways share the port",
     .traits = OPTION_FIXED},
};
// clang-format on

_Static_assert(COUNT_OF(LISTENER_ROWS) <= 64, "config_block.given has a bit a row");

const struct option_table GATEWAY_OPTIONS = {"gateway", false, GATEWAY_ROWS,
                                             COUNT_OF(GATEWAY_ROWS)};
const struct option_table LISTENER_OPTIONS = {"listener", true, LISTENER_ROWS,
                                              COUNT_OF(LISTENER_ROWS)};
const struct option_table *const OPTION_TABLES[] = {&GATEWAY_OPTIONS, &LISTENER_OPTIONS, NULL};
