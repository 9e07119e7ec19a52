/* Every metric: its constant, form, name and help, and for BY_LABEL the label and a NULL-ended
 * array of its values, which only the admin server resolves; for BY_THREAD, how the threads' names
 * start. A name that ends in `_total` is a counter, and one with `_seconds` is kept in
 * microseconds. BY_SINK and BY_LISTENER are counted at the constant plus the index in the config.
 */
#pragma once

// clang-format off
#define METRICS(X) \
    X(CONNECTIONS, BY_THREAD, "connections", "Connections that a reactor holds", "reactor") \
    X(CONNECTIONS_ACTIVE, TOTAL, "connections_active", "Connections that are not closing") \
    X(CONNECTIONS_BEFORE_LOGIN, TOTAL, "connections_before_login", "Active connections that have not logged in") \
    X(CONNECTIONS_PAUSED, TOTAL, "connections_paused", "Connections that are not being read") \
    X(DESCRIPTORS, TOTAL, "descriptors", "Descriptors that were open at the start, and sockets of devices and API clients") \
    X(ACCEPTS, TOTAL, "accepts_total", "Connections accepted") \
    X(ACCEPTS_REFUSED, TOTAL, "accepts_refused_total", "Connections closed at once for max_connections") \
    X(ACCEPT_ERRORS, TOTAL, "accept_errors_total", "Times that accepting stopped for lack of descriptors or memory") \
    X(TLS_HANDSHAKES, TOTAL, "tls_handshakes_total", "TLS handshakes that succeeded") \
    X(TLS_RESUMPTIONS, TOTAL, "tls_resumptions_total", "TLS handshakes that resumed a session") \
    X(DIALS, BY_LABEL, "dials_total", "Attempts to connect to a device", "result", RESULT_NAMES) \
    X(DIALS_PENDING, TOTAL, "dials_pending", "Devices to dial that are not connected") \
    X(CLOSES, BY_LABEL, "closes_total", "Connections closed", "reason", REASON_NAMES) \
    \
    X(BYTES_READ, TOTAL, "read_bytes_total", "Bytes read from devices") \
    X(BYTES_WRITTEN, TOTAL, "written_bytes_total", "Bytes written to devices") \
    X(DATAGRAMS_READ, TOTAL, "datagrams_read_total", "UDP datagrams read") \
    X(DATAGRAMS_WRITTEN, TOTAL, "datagrams_written_total", "UDP datagrams sent") \
    X(DATAGRAMS_DROPPED, BY_LABEL, "datagrams_dropped_total", "UDP datagrams, in or out, that were dropped whole or in part", "cause", DROP_NAMES) \
    X(FRAMES_READ, TOTAL, "frames_read_total", "Whole frames read") \
    X(BYTES_SKIPPED, TOTAL, "skipped_bytes_total", "Bytes of noise that no frame rule took") \
    X(BAD_CHECKS, TOTAL, "bad_checks_total", "Frames whose checksum was wrong") \
    X(UNMATCHED, TOTAL, "unmatched_replies_total", "Replies that nobody awaited, such as late ones") \
    X(FRAMES_WRITTEN, TOTAL, "frames_written_total", "Frames queued for devices") \
    X(SHORT_WRITES, TOTAL, "short_writes_total", "Writes that a socket took only part of") \
    X(PAUSES, BY_LABEL, "pauses_total", "Times that reading from a connection paused", "cause", PAUSE_NAMES) \
    X(DELAYS, BY_LABEL, "rate_delays_total", "Times that a rate made an accept or a frame wait", "limit", RATE_NAMES) \
    X(OVERLOADS, BY_LABEL, "overloads_total", "Frames given up for having waited longer than overload_after", "action", OVERLOAD_NAMES) \
    X(REFUSALS, BY_LABEL, "refusals_total", "Frames and commands that ended in an error, where a script's or device's own code counts as other", "code", REFUSAL_NAMES) \
    X(AUTHENTICATIONS, BY_LABEL, "authentications_total", "Calls of gw.authenticate", "result", AUTHENTICATION_NAMES) \
    X(COMMANDS, BY_LABEL, "commands_total", "Commands that reached a worker", "outcome", OUTCOME_NAMES) \
    \
    X(LISTENER_CONNECTIONS, BY_LISTENER, "listener_connections", "A listener's connections that are not closing") \
    X(LISTENER_LOGGED_IN, BY_LISTENER, "listener_connections_logged_in", "A listener's connections that have logged in") \
    X(LISTENER_ACCEPTS, BY_LISTENER, "listener_accepts_total", "Connections that a listener has accepted or dialled") \
    X(LISTENER_TURNED_AWAY, BY_LISTENER, "listener_turned_away_total", "Connections of a listener that a limit refused or closed") \
    X(LISTENER_LOGINS, BY_LISTENER, "listener_logins_total", "Logins on a listener") \
    X(LISTENER_LOGINS_REFUSED, BY_LISTENER, "listener_logins_refused_total", "Logins and handshakes that a listener refused") \
    X(LISTENER_BYTES_READ, BY_LISTENER, "listener_read_bytes_total", "Bytes read from a listener's devices") \
    X(LISTENER_BYTES_WRITTEN, BY_LISTENER, "listener_written_bytes_total", "Bytes written to a listener's devices") \
    X(LISTENER_FRAMES_READ, BY_LISTENER, "listener_frames_read_total", "Whole frames read from a listener's devices") \
    X(LISTENER_FRAMES_WRITTEN, BY_LISTENER, "listener_frames_written_total", "Frames queued for a listener's devices") \
    X(LISTENER_SCRIPT_MISSING, BY_LISTENER, "listener_script_missing", "Workers on which a listener's script did not load again after a reset") \
    X(LISTENER_REFUSALS, BY_LISTENER, "listener_refusals_total", "A listener's frames and commands that ended in an error") \
    \
    X(WORKER_QUEUE, BY_THREAD, "worker_queue_bytes", "Frames that a reactor has read, and that wait for a worker", "reactor") \
    X(PARKED_FRAMES, TOTAL, "parked_frames", "Frames queued behind a waiting handler") \
    X(PARKED_BYTES, TOTAL, "parked_bytes", "The size of the frames that are queued behind a waiting handler") \
    X(OUTPUT_BYTES, TOTAL, "output_bytes", "Output that waits for sockets") \
    X(WAITS, TOTAL, "waits", "Handlers that are waiting, and timers that are set") \
    \
    X(HTTP_CALLS, BY_LABEL, "http_calls_total", "Requests of gw.http, by whether they got a response", "result", RESULT_NAMES) \
    X(REDIS_CALLS, BY_LABEL, "redis_calls_total", "Commands of gw.redis, by whether they got a value", "result", RESULT_NAMES) \
    X(SERVICE_CALLS, TOTAL, "service_calls", "Calls of gw.http and gw.redis that are under way or waiting") \
    \
    X(LUA_MEMORY, BY_THREAD, "lua_memory_bytes", "A worker's Lua heap", "worker") \
    X(LUA_COLLECTION, BY_THREAD, "lua_collection_seconds_total", "Time that a worker collected garbage between handlers", "worker") \
    X(LONG_HANDLERS, TOTAL, "long_handlers_total", "Times that one handler held its worker for 50 ms or more") \
    X(WORKER_RESETS, TOTAL, "worker_resets_total", "Times that a worker's Lua state had to be replaced") \
    X(BUSY, BY_THREAD, "busy_seconds_total", "Time that a thread was at work. Its rate is 1 when the thread is saturated", "") \
    X(RELOADS, BY_LABEL, "reloads_total", "Reloads of the config and scripts", "result", RESULT_NAMES) \
    X(LOG_DROPS, TOTAL, "log_lines_dropped_total", "Log lines lost to a slow standard error") \
    \
    X(STORE_EVENTS, TOTAL, "store_events_total", "Events stored") \
    X(STORE_TRIMMED, TOTAL, "store_trimmed_events_total", "Events that the store has deleted for their age or for room") \
    X(STORE_DROPPED, TOTAL, "store_dropped_events_total", "Unread events that drop_oldest trimmed to make room") \
    X(STORE_SKIPPED, TOTAL, "store_skipped_events_total", "Error and online events left out, for error_budget or a used-up reserve") \
    X(STORE_UNKEPT_FRAMES, TOTAL, "store_unkept_frames_total", "Frames that keep_frames left out, for a slow, full or failing disk") \
    X(STORE_REFUSALS, TOTAL, "store_refusals_total", "Times that the store refused events") \
    X(STORE_QUEUE, TOTAL, "store_queue_bytes", "Events and other changes that wait to be written to the disk") \
    X(STORE_USED, TOTAL, "store_used_bytes", "The part of the store's file that is in use") \
    X(STORE_ROOM, TOTAL, "store_room_bytes", "Room for new events, including that of events which may be deleted for them") \
    X(STORE_FAILING, TOTAL, "store_failing", "1 while the store cannot write") \
    X(STORE_DAMAGED, TOTAL, "store_damaged_events", "Damaged events whose gap nobody has skipped") \
    X(STORE_LOST, TOTAL, "store_lost_events", "Acknowledged events that the store's files lacked when this run began") \
    X(STORE_COMMIT_TIME, HISTOGRAM, "store_commit_seconds", "The time of a transaction that stored something, with its sync") \
    X(SINK_LAG, BY_SINK, "sink_lag_events", "Events that a sink has not confirmed") \
    X(SINK_DELIVERED, BY_SINK, "sink_delivered_total", "Events that the receiver of a sink has acknowledged") \
    X(SINK_FAILURES, BY_SINK, "sink_failures_total", "Attempts to deliver that failed, and will be repeated") \
    X(SINK_SET_ASIDE, BY_SINK, "sink_set_aside_total", "Events that a sink has set aside because its receiver refused them") \
    \
    X(CLUSTER_CONNECTED, TOTAL, "cluster_connected", "1 while this node is in its cluster, through NATS") \
    X(CLUSTER_NODES, TOTAL, "cluster_nodes", "Nodes known to be online, with this one; 0 without a cluster") \
    X(CLUSTER_BACKLOG, TOTAL, "cluster_backlog", "Logins and logouts that the other nodes have yet to be told") \
    X(CLUSTER_DROPPED, TOTAL, "cluster_dropped_total", "Broadcasts and trace records that could not be sent to another node") \
    \
    X(LOOP_LAG, HISTOGRAM, "loop_lag_seconds", "The time of one turn of a thread's loop, for which new input may have to wait") \
    X(LOOP_EVENTS, HISTOGRAM, "loop_events", "Sockets and timers that one turn of a thread's loop served") \
    X(QUEUE_WAIT, HISTOGRAM, "queue_wait_seconds", "From reading a frame to the start of its handler; sampled") \
    X(HANDLER_TIME, HISTOGRAM, "handler_seconds", "From a handler's start to its end, waits included; sampled") \
    X(WRITE_WAIT, HISTOGRAM, "write_wait_seconds", "From a handler's end until the socket took its output; sampled") \
    X(END_TO_END, HISTOGRAM, "end_to_end_seconds", "From reading a frame until the socket took its answer; sampled") \
    X(CONNECTION_OUTPUT, HISTOGRAM, "connection_output_bytes", "A connection's waiting output, each time that more had to wait")
// clang-format on
