-- Records for a live trace. A frame costs nothing here unless its connection is traced.
--
-- Only its handler shows whether a frame holds a secret. So the frame's own records wait for the
-- next record of that handler or for its end, and then go out with the time at which it began.
local c_api = require "moongate.runtime.c_api"
local codec = require "moongate.runtime.codec"
local connections = require "moongate.runtime.connections"
local encodings = require "moongate.bytes.encodings"
local ffi = require "ffi"
local masking = require "moongate.runtime.masking"
local scheduler = require "moongate.runtime.scheduler"

local C, script, job = c_api.C, c_api.script, c_api.job

local traces_in_use = C.script_traces_in_use(script)
local size = ffi.new("size_t[1]") --[[@as integer[] ]]

local UNSHOWABLE = "(a value that cannot be shown)"

---@class moongate.TracedFrame
---@field conn moongate.Connection
---@field bytes string? It is nil once the frame is recorded.
---@field number integer
---@field time number In Unix microseconds.
---@field is_early boolean The connection had not logged in.
---@field is_login boolean? Its type is one that logs in, or has carried a secret.
---@field is_parked boolean?
---@field decoded table? The fields of its `frame` record.

---@class moongate.Task
---@field traced? moongate.TracedFrame
---@field secrets? moongate.Secrets

local trace = {}

---@param conn moongate.Connection
---@return boolean
local function is_on(conn)
  return traces_in_use[0] ~= 0 and C.script_is_traced(script, connections.slot(conn))
end

---@return moongate.Secrets
local function secrets_of_job()
  local task = scheduler.task()
  task.secrets = task.secrets or { texts = {} }
  return task.secrets
end

---@param value any
---@param is_secret boolean?
---@return any copy
---@return boolean? is_masked
local function shown(value, is_secret)
  local secrets = secrets_of_job()
  secrets.found = nil
  local ok, copy = pcall(masking.copy, value, secrets, is_secret)
  if not ok then
    return UNSHOWABLE, secrets.found
  end
  return copy, secrets.found
end

---@param conn moongate.Connection
---@param kind string
---@param fields table<string, any>
---@param time number 0 for now.
local function send(conn, kind, fields, time)
  local running = connections.protocol(conn)
  fields.kind, fields.device = kind, fields.device or conn.id
  fields.script = running.is_shared and running.name or nil
  if not pcall(codec.pack, fields) then
    fields.body = UNSHOWABLE
    codec.pack(fields)
  end
  C.script_trace(script, connections.slot(conn), time)
end

--- A frame from before the login may hold a secret that the script checks by itself.
---@param frame moongate.TracedFrame
---@return boolean?
local function may_hold_secret(frame)
  local running = connections.protocol(frame.conn)
  return scheduler.task().has_secret or frame.is_login
    or frame.is_early and not running.identity_only and (running.logins or frame.conn.id) and true
end

--- A vendor's answer is plain bytes, in which nobody can find the secret that it hands out.
---@param conn moongate.Connection
local function mask_vendor_answers(conn)
  job.masks_output = job.masks_output or connections.adapter(conn).NAME == "vendor"
end

---@param frame moongate.TracedFrame?
local function record_frame(frame)
  local bytes = frame and not frame.is_parked and frame.bytes
  if not (frame and bytes and is_on(frame.conn)) then
    return
  end
  frame.bytes = nil
  local conn, decoded, secrets = frame.conn, frame.decoded, secrets_of_job()
  local is_secret = may_hold_secret(frame) or nil
  secrets.id = conn.id or scheduler.task().claimed_id
  if decoded then
    local body, found = shown(decoded.body, is_secret)
    decoded.body, decoded.masked = body, found or decoded.masked
  end
  local is_masked = is_secret or decoded and decoded.masked or masking.is_in(bytes, secrets) or nil
  local hex = encodings.hex.encode(is_masked and masking.frame(bytes, secrets.id) or bytes)
  local stand_in = is_masked and frame.is_early and conn.id and decoded
    and connections.adapter(conn).stand_in_login
  send(conn, "read", { hex = hex, masked = is_masked,
    stand_in = stand_in and encodings.hex.encode(stand_in(conn, decoded and decoded.body)) or nil
  }, frame.time)
  if decoded then
    send(conn, decoded.kind, decoded, frame.time + 1)
  end
end

---@param frame moongate.TracedFrame
local function follow(frame)
  scheduler.task().traced, job.trace_number = frame, frame.number
  scheduler.finally(record_frame, frame)
end

--- Takes the current job's frame, if the connection is traced.
---@param conn moongate.Connection
---@return moongate.TracedFrame|false
function trace.read(conn)
  if not is_on(conn) then
    return false
  end
  local bytes = C.script_frame_bytes(script, size)
  local frame = { conn = conn, bytes = ffi.string(bytes, size[0]), is_early = not conn.id,
    number = C.script_trace_number(script), time = C.script_trace_time() }
  follow(frame)
  return frame
end

--- The current job is the frame's handler.
---@param frame moongate.TracedFrame
---@param frame_type moongate.Type
---@param is_secret_login boolean?
function trace.handle(frame, frame_type, is_secret_login)
  local running = connections.protocol(frame.conn)
  frame.is_login = is_secret_login
  for _, login in ipairs(running.login_types) do
    frame.is_login = frame.is_login or login == frame_type and not running.identity_only
  end
  frame.is_early, job.trace_number = not frame.conn.id, frame.number
  if frame.is_parked then
    frame.is_parked = nil
    follow(frame)
  end
  if may_hold_secret(frame) then
    mask_vendor_answers(frame.conn)
  end
end

--- The current job presents a secret. A device's trace may begin later in this job, at its login.
---@param conn moongate.Connection?
---@param secret any
function trace.note_secret(conn, secret)
  if conn and traces_in_use[0] ~= 0 then
    masking.remember(secrets_of_job(), secret)
    mask_vendor_answers(conn)
  end
end

--- Adds a record, if the connection is traced. It uses the codec's buffer, so it must not come
--- between `codec.pack` and sending. If it masks anything, the job's further output is masked too.
---@param conn moongate.Connection?
---@param kind string
---@param fields table<string, any>
function trace.record(conn, kind, fields)
  if not (conn and is_on(conn)) then
    return
  end
  record_frame(scheduler.task().traced)
  fields.body, fields.masked = shown(fields.body)
  job.masks_output = job.masks_output or fields.masked and kind ~= "event" or false
  fields.error = fields.error and masking.text(fields.error, secrets_of_job())
  fields.traceback = fields.traceback and masking.text(fields.traceback, secrets_of_job())
  send(conn, kind, fields, 0)
end

--- Records a frame, if the connection is traced.
---@param conn moongate.Connection
---@param kind string
---@param frame_type any
---@param sequence any The sequence number or key of a request.
---@param body any
function trace.frame(conn, kind, frame_type, sequence, body)
  if not is_on(conn) then
    return
  end
  local fields = { kind = kind, type = frame_type, sequence = sequence, body = body }
  local frame = scheduler.task().traced
  if frame and frame.bytes and (kind == "frame" or kind == "reply" and not frame.decoded) then
    fields.body, fields.masked = shown(body) -- the handler may change its body
    frame.decoded = fields
  elseif kind ~= "frame" then -- otherwise the trace began after the frame was read
    trace.record(conn, kind, fields)
  end
end

--- Makes the current job, which runs a command, the cause of the records that follow.
---@param conn moongate.Connection
---@param name string
---@param args any
function trace.command(conn, name, args)
  if is_on(conn) then
    job.trace_number = C.script_trace_number(script)
    if connections.protocol(conn).has_password then
      mask_vendor_answers(conn)
    end
    trace.record(conn, "command", { type = name, body = args })
  end
end

---@param publisher moongate.Publisher
---@param topic string
---@param value any
function trace.event(publisher, topic, value)
  if traces_in_use[0] ~= 0 then
    trace.record(connections.of(publisher), "event",
      { device = publisher.id, topic = topic, body = value })
  end
end

return trace
