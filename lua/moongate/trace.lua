-- Records for a live trace. Nothing is built for a connection that nobody watches.
local codec = require "moongate.codec"
local link = require "moongate.link"
local native = require "moongate.native"

local C, script = native.C, native.script

local taps_in_use = C.script_taps_in_use(script)

local trace = {}

---@param conn moongate.Connection?
---@return boolean
function trace.watches(conn)
  return taps_in_use[0] ~= 0 and conn ~= nil and C.script_is_traced(script, link.slot(conn))
end

--- Uses the codec's buffer, so it must not come between `codec.pack` and sending.
---@param conn moongate.Connection
---@param kind string
---@param fields table<string, any>
function trace.record(conn, kind, fields)
  fields.kind, fields.peer, fields.device = kind, conn.peer, conn.id
  if not pcall(codec.pack, fields) then
    fields.body = "(a value that cannot be shown)"
    codec.pack(fields)
  end
  C.script_trace(script, link.slot(conn))
end

--- Records a frame, if the connection is watched.
---@param conn moongate.Connection
---@param kind string
---@param frame_type any
---@param sequence any A vendor protocol's key.
---@param body any
function trace.frame(conn, kind, frame_type, sequence, body)
  if trace.watches(conn) then
    trace.record(conn, kind, { type = frame_type, sequence = sequence, body = body })
  end
end

return trace
