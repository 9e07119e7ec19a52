-- `gw.protocol`: what a script declares. runtime/protocols.lua checks it once the script has run.
local errors = require "moongate.runtime.errors"
local protocols = require "moongate.runtime.protocols"

local protocol = {}

---@alias moongate.Type number|string A string only in a vendor protocol.
---@alias moongate.Handler fun(conn: moongate.Connection, body: any): any
---@alias moongate.Next fun(conn: moongate.Connection?, type: moongate.Type?, body: any): any
---@alias moongate.Middleware
---| fun(conn: moongate.Connection, type: moongate.Type, body: any, next: moongate.Next): any

---@class moongate.ProtocolOptions
---@field login? moongate.Type|moongate.Type[]|moongate.FrameHook The types before `conn:login`.
---@field order_by? fun(type: moongate.Type, body: any): any Only frames with one key take turns.
---@field low_priority? moongate.Type|moongate.Type[] Notifications that `overload = "shed"` drops.
---@field identity_only? boolean Its devices have no secret to present, so listed ids need none.
---@field subprotocols? string[] For a WebSocket, the preferred one first.
---@field close_on_error? string A frame's handler that raises closes the connection as this.
---@field wait_for_store? boolean `publish` [waits](events.md#when-the-store-refuses) and retries.
---@field lenient_utf8? boolean A WebSocket's text message that is not UTF-8 is taken as it is.
---@field tls_ciphers? string Further ciphers for TLS 1.2, unless the listener has `tls.ciphers`.
---@field frame? moongate.Rule|moongate.Rule[]|string Makes it a vendor protocol. Tried in order.
---@field login_frame? moongate.Rule|moongate.Rule[] In place of `frame` until `conn:login`.
---@field garbage? "close"|"skip" What to do with bytes that are no frame.
---@field session_expiry? integer The most seconds that an MQTT session outlasts its connection.
---@field inflight? integer Requests that may await their replies at once; 1 by default.
---@field gap? number Seconds between the turns of two requests.
---@field request_timeout? number Seconds for a reply, or a command's time if longer; 10 by default.
---@field after_timeout? "close"|number What follows a request's timeout: a close, or quiet seconds.
---@field [string] any Defaults for the listener's timeouts, such as `idle_timeout`.

---@alias moongate.Hook fun(conn: moongate.Connection)
---@alias moongate.FrameHook fun(conn: moongate.Connection, type: moongate.Type, body: any): any
---@alias moongate.UpgradeHook fun(conn: moongate.Connection, request: moongate.Upgrade): any, any
---@alias moongate.WillHook fun(conn: moongate.Connection, will: moongate.MqttMessage): string, any
---@alias moongate.CloseHook fun(conn: moongate.Connection, reason: string)
---@alias moongate.IdleHook fun(conn: moongate.Connection, kind: "read"|"write"|"all"): boolean?
---@alias moongate.CommandHandler
---| fun(conn: moongate.Connection, args: any, device: moongate.Device?): any
---@alias moongate.Decoder
---| fun(r: moongate.Reader, conn: moongate.Connection, rule: string?): any, any, any

--- What `gw.protocol` returns, for the script to fill. Native types are 0x0100 to 0xffff.
---@class moongate.Protocol
---@field on table<moongate.Type, moongate.Handler> For a request, the result is the response.
---@field timers table<string, moongate.Hook> Called by `conn:every` and `conn:after`.
---@field commands table<string, moongate.CommandHandler> Called by the HTTP API and `gw.command`.
---@field arguments table<string, table<string, string>> By command: [types](jobs.md#arguments).
---@field resumable table<string, boolean> Commands that [run again](jobs.md#firmware) if cut off.
---@field decode? moongate.Decoder Gives a vendor frame's type and body, and a reply's key.
---@field use fun(middleware: moongate.Middleware) Wraps the handlers, the first outermost.
---@field handler fun(type: moongate.Type): moongate.Handler? The one that the type has now.
---@field recognize? fun(content: string, rule: string?): any On a shared port: is this frame ours?
---@field will_event? moongate.WillHook In MQTT: the topic and data to store after a crash.
---@field on_unknown? moongate.FrameHook For a type with no handler.
---@field on_unmatched? moongate.FrameHook For a reply that nobody awaits, such as a late one.
---@field on_upgrade? moongate.UpgradeHook Returns true to let a WebSocket in, or an HTTP status.
---@field on_connect? moongate.Hook Before the first frame. If it raises, the close is `refused`.
---@field on_close? moongate.CloseHook After the last frame's handler.
---@field on_idle? moongate.IdleHook For read and all, the connection closes unless it returns true.
---@field on_reload? moongate.Hook For each connection after a reload, ahead of its queued frames.

--- Starts a protocol, which the script fills with handlers and returns.
---@param options moongate.ProtocolOptions?
---@return moongate.Protocol
function protocol.new(options)
  if type(options or {}) ~= "table" then
    error("gw.protocol takes a table", 2)
  end
  local script = { on = {}, timers = {}, commands = {}, arguments = {}, resumable = {} }
  local running = { script = script, options = options or {}, middleware = {} }
  running.place, running.defaults = errors.place(), protocols.read_timeouts(running.options)

  function script.use(first, second)
    local middleware = first == script and second or first -- with a dot or a colon
    if type(middleware) ~= "function" then
      error("use takes a function", 2)
    end
    table.insert(running.middleware, middleware)
  end

  function script.handler(frame_type)
    local on_unknown = script.on_unknown
    return script.on[frame_type] or on_unknown and function(conn, body)
      return on_unknown(conn, frame_type, body)
    end
  end

  return setmetatable(script, { running = running })
end

return protocol
