-- `keep_frames`: sends the store each frame's bytes, in the order of their arrival. A frame goes
-- once its handler has ended, since only then is it known whose it is and if it held a secret.
local answers = require "moongate.runtime.answers"
local c_api = require "moongate.runtime.c_api"
local codec = require "moongate.runtime.codec"
local connections = require "moongate.runtime.connections"
local crypto = require "moongate.bytes.crypto"
local encodings = require "moongate.bytes.encodings"
local ffi = require "ffi"
local framing = require "moongate.protocol.framing"
local log = require "moongate.runtime.log"
local parts = require "moongate.runtime.parts"
local requests = require "moongate.runtime.requests"
local scheduler = require "moongate.runtime.scheduler"
local values = require "moongate.api.values"

local C, script, job = c_api.C, c_api.script, c_api.job

--- By `enum kept_flag`.
local LOGIN, WITHHELD, TEXT, ANSWERS_COMMAND = 1, 2, 4, 8

--- Of the frames that lead up to a login, only the last so many are kept.
local LOGIN_FRAME_LIMIT = 4

local size = ffi.new("size_t[1]") --[[@as integer[] ]]

---@class (private) moongate.KeptFrame
---@field bytes string
---@field request string The content of the request that it answers, if it does.
---@field at number On the scheduler's clock.
---@field flags integer
---@field stage "decoding"|"queued"|"handling"|"done"
---@field is_early boolean The connection had not logged in.
---@field task moongate.Task|false Its handler's.

--- The part queues a connection's frames from `first` to `last`.
---@class (private) moongate.KeptFrames
---@field frames moongate.KeptFrame[] A table of their own, as in the queue of dispatch.lua.
---@field first integer
---@field last integer
---@field early moongate.KeptFrame[]? These wait for the login that will say whose they are.
---@field number number|false Names the connection to the store, once that has heard of it.
---@field device string|false Its id at that time.

--- The frames that wait for their handlers are decoded again after an upgrade, and kept then.
---@param kept moongate.KeptFrames
local function save(kept)
  return { first = 1, last = 0, frames = {}, number = kept.number, device = kept.device,
    early = kept.early }
end

local Kept = parts.define("kept_frames", { step = parts.HANDLERS, save = save })

local kept_frames = {}

---@param kept moongate.KeptFrames
---@param conn moongate.Connection
local function begin_connection(kept, conn)
  if kept.number then
    C.script_end_frames(script, kept.number)
  end
  local running, name, login = connections.protocol(conn), crypto.random_bytes(6), {}
  for i, frame in ipairs(kept.early or {}) do
    if bit.band(frame.flags, WITHHELD) ~= 0 then
      local stand_in = running.adapter.stand_in_login
      login = { stand_in and encodings.hex.encode(stand_in(conn)) }
      break
    end
    login[i] = encodings.hex.encode(frame.bytes)
  end
  name = encodings.hex.encode(name)
  kept.number, kept.device = tonumber(name, 16), conn.id or false
  codec.pack { connection = name, device = conn.id, tenant = conn.tenant, peer = conn.peer,
    listener = running.listener, script = running.name, transport = running.transport,
    login = values.array(login) }
  C.script_begin_frames(script, kept.number)
end

---@param kept moongate.KeptFrames
---@param conn moongate.Connection
---@param frame moongate.KeptFrame
local function send(kept, conn, frame)
  local bytes, seconds = frame.bytes .. frame.request, connections.protocol(conn).keep_frames
  if seconds and not C.script_keep_frame(script, kept.number, scheduler.now() - frame.at, seconds,
    frame.flags, bytes, #bytes, #frame.bytes) then
    log.write("warn", "a frame is not kept: the store is too far behind",
      connections.describe(conn, {}), "frame not kept")
  end
end

--- A frame from before the login may hold a secret that the script checked by itself.
---@param kept moongate.KeptFrames
---@param conn moongate.Connection
---@param frame moongate.KeptFrame
local function pass_on(kept, conn, frame)
  local running = connections.protocol(conn)
  local is_login = frame.is_early and (running.logins or conn.id)
  if frame.task and frame.task.has_secret or is_login and not running.identity_only
    or bit.band(frame.flags, WITHHELD) ~= 0 then
    frame.bytes, frame.request, frame.flags = "", "", bit.bor(frame.flags, WITHHELD)
  end
  if is_login then
    frame.flags, frame.task, kept.early = frame.flags + LOGIN, false, kept.early or {}
    table.insert(kept.early, frame)
    if #kept.early > LOGIN_FRAME_LIMIT then
      table.remove(kept.early, 1)
    end
    if not conn.id then
      return
    end
  end
  if not kept.number or kept.device ~= (conn.id or false) then
    begin_connection(kept, conn)
  end
  if kept.early then
    for _, early in ipairs(kept.early) do
      send(kept, conn, early)
    end
    kept.early = nil
  end
  if not is_login then
    send(kept, conn, frame)
  end
end

--- It calls itself, since a loop would end the JIT's trace.
---@param kept moongate.KeptFrames
---@param conn moongate.Connection
local function pass_on_done(kept, conn)
  local frame = kept.frames[kept.first]
  if frame and frame.stage == "done" then
    kept.frames[kept.first], kept.first = nil, kept.first + 1
    pass_on(kept, conn, frame)
    return pass_on_done(kept, conn)
  elseif not frame then
    kept.first, kept.last = 1, 0
  end
end

---@param conn moongate.Connection
---@param frame moongate.KeptFrame
local function end_job(conn, frame)
  local kept = parts.get(conn, Kept)
  if kept and frame.stage ~= "queued" then
    frame.stage = "done"
    pass_on_done(kept, conn)
  end
end

--- A frame that was dropped unhandled was never acknowledged, and may hold a secret.
---@param kept moongate.KeptFrames
function Kept.close(kept, conn)
  for i = kept.first, kept.last do
    if kept.frames[i].stage ~= "queued" then
      pass_on(kept, conn, kept.frames[i])
    end
  end
  if kept.number then
    C.script_end_frames(script, kept.number)
  end
end

--- Takes the current job's frame.
---@param conn moongate.Connection
---@return moongate.KeptFrame
function kept_frames.add(conn)
  local kept = parts.get(conn, Kept)
    or parts.add(conn, Kept, { first = 1, last = 0, frames = {}, number = false, device = false })
  local running = connections.protocol(conn)
  local is_text = running.is_websocket and running.framing and running.framing.is_whole
    and framing.rule_names[job.number] == "text"
  local bytes = C.script_frame_bytes(script, size)
  ---@type moongate.KeptFrame
  local frame = { bytes = ffi.string(bytes, size[0]), request = "", at = scheduler.now(),
    flags = is_text and TEXT or 0, stage = "decoding", is_early = not conn.id, task = false }
  kept.frames[kept.last + 1], kept.last = frame, kept.last + 1
  scheduler.finally(end_job, conn, frame)
  return frame
end

--- Notes what `decode` has made of a frame: its handler is to come, or it answers a request.
---@param conn moongate.Connection
---@param frame moongate.KeptFrame
---@param frame_type any
---@param key any
function kept_frames.note_decoded(conn, frame, frame_type, key)
  if key ~= nil and key ~= false then
    local request = requests.in_flight(conn)[values.as_key(key)]
    frame.request = request and request.bytes or ""
    if request and request.task and request.task.command then
      frame.flags, frame.request = frame.flags + ANSWERS_COMMAND, ""
    end
  elseif connections.adapter(conn).is_type(frame_type) then
    frame.stage = "queued"
  end
end

--- The current job is the frame's handler.
---@param conn moongate.Connection
---@param frame moongate.KeptFrame
---@param frame_type moongate.Type
function kept_frames.note_handler(conn, frame, frame_type)
  scheduler.finally(end_job, conn, frame)
  frame.stage, frame.is_early, frame.task = "handling", not conn.id, scheduler.task()
  if answers.is_secret_login(conn, frame_type) then
    frame.flags = frame.flags + WITHHELD
  end
end

return kept_frames
