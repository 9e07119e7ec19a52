-- Takes each job from the C core's queue to the code that does it. The frames of every kind of
-- protocol take one path here, under the same rules for logins, overload, order and traces.
local answers = require "moongate.runtime.answers"
local c_api = require "moongate.runtime.c_api"
local calls = require "moongate.runtime.calls"
local choice = require "moongate.runtime.choice"
local commands = require "moongate.runtime.commands"
local connections = require "moongate.runtime.connections"
local core = require "moongate.core"
local errors = require "moongate.runtime.errors"
local files = require "moongate.runtime.files"
local frame_types = require "moongate.runtime.frame_types"
local kept_frames = require "moongate.runtime.kept_frames"
local lifecycle = require "moongate.runtime.lifecycle"
local log = require "moongate.runtime.log"
local ordering = require "moongate.runtime.ordering"
local parts = require "moongate.runtime.parts"
local plain = require "moongate.runtime.plain"
local refusals = require "moongate.runtime.refusals"
local requests = require "moongate.runtime.requests"
local scheduler = require "moongate.runtime.scheduler"
local trace = require "moongate.runtime.trace"

local C, script, job = c_api.C, c_api.script, c_api.job
local by_slot, type_numbers = connections.by_slot, frame_types.numbers

--- `decode` may have changed `conn.state`, so its results are saved if they can be. If not, or for
--- `keep_frames`, the new process decodes the frames again.
---@param queue table
---@param conn moongate.Connection
local function save(queue, conn)
  local saved = parts.AS_IS(queue)
  local _, fault = plain.flatten(saved, conn)
  return not fault and not saved.items[saved.last] and saved or nil
end

--- The part queues the types and bodies of frames that were decoded but must wait to be handled.
--- The C core keeps the frames themselves, in the same order. The items have a table of their own,
--- since they would keep moving `first` and `last` in a shared one, and each move needs a trace.
local Decoded = parts.define("decoded", { step = parts.WAITS, save = save })

---@param conn moongate.Connection
---@param frame_type moongate.Type
---@param body any
---@param kept moongate.KeptFrame|false
---@param traced moongate.TracedFrame|false
local function push_decoded(conn, frame_type, body, kept, traced)
  local queue = parts.get(conn, Decoded)
    or parts.add(conn, Decoded, { first = 1, last = 0, items = {} })
  local items, last = queue.items, queue.last
  items[last + 1], items[last + 2], items[last + 3] = frame_type, body, kept
  items[last + 4], queue.last = traced, last + 4
end

---@param conn moongate.Connection
---@return moongate.Type
---@return any body
---@return moongate.KeptFrame|false
---@return moongate.TracedFrame|false
local function shift_decoded(conn)
  local queue = parts.get(conn, Decoded)
  local items, first = queue.items, queue.first
  local frame_type, body, kept = items[first], items[first + 1], items[first + 2]
  local traced = items[first + 3]
  items[first], items[first + 1], items[first + 2], items[first + 3] = nil, nil, nil, nil
  queue.first = first + 4
  if queue.first > queue.last then
    parts.remove(conn, Decoded)
  end
  return frame_type, body, kept, traced
end

--- The error is a failure and not a refusal, because the device is to send the frame again.
---@param conn moongate.Connection
---@param frame_type moongate.Type
---@return moongate.Error?
local function check_overload(conn, frame_type)
  if job.arrived ~= 0
    and C.script_gives_up(script, connections.protocol(conn).low_priority[frame_type] or false) then
    return errors.failure("busy", "the gateway is overloaded")
  end
end

--- Why the current frame cannot be handled, if so.
---@param conn moongate.Connection
---@param frame_type moongate.Type
---@param body any
---@return moongate.Error?
local function check_frame(conn, frame_type, body)
  local running = connections.protocol(conn)
  local unfit = running.adapter.check_frame(running, frame_type, body)
  if job.is_late then
    return errors.refusal("busy", "the gateway is draining")
  end
  local is_early = running.logins and not job.logged_in and not running.logins[frame_type]
  return check_overload(conn, frame_type)
    or is_early and errors.refusal("unauthorized", "log in first") or unfit
end

---@param conn moongate.Connection
---@param frame_type moongate.Type
---@return boolean?
local function is_login(conn, frame_type)
  local logins = connections.protocol(conn).logins
  return logins and logins[frame_type]
end

--- Waits for the earlier frames with the same `order_by` key.
---@param conn moongate.Connection
---@param frame_type moongate.Type
---@param body any
---@return moongate.Error?
local function keep_order(conn, frame_type, body)
  local order_by = connections.protocol(conn).order_by
  -- No frame overtakes a login, because what follows a login depends on how it ends.
  if not order_by or is_login(conn, frame_type) then
    return
  end
  local key = order_by(frame_type, body)
  scheduler.task().shared = true
  if key ~= nil then
    ordering.lock(conn, key)
    return (check_overload(conn, frame_type))
  end
end

--- No local here holds the listener's script, or a handler that waits would keep all of that script
--- alive through reloads.
---@param conn moongate.Connection
---@param frame_type moongate.Type
---@param body any
---@param kept moongate.KeptFrame|false
---@param traced moongate.TracedFrame|false
local function serve(conn, frame_type, body, kept, traced)
  local adapter = connections.adapter(conn)
  if kept then
    kept_frames.note_handler(conn, kept, frame_type)
  end
  if traced then
    trace.handle(traced, frame_type, answers.is_secret_login(conn, frame_type))
  end
  if job.is_decoded then
    job.type = type_numbers[frame_type] or 0
  end
  local refusal, tries_login = check_frame(conn, frame_type, body), false
  if not refusal then
    if not job.is_decoded then
      local _, decoded = adapter.decode(conn) -- `select` would often end the trace
      body = decoded
    end
    trace.frame(conn, "frame", frame_type, job.is_request and job.number or nil, body)
    tries_login = not job.logged_in and is_login(conn, frame_type) or false
    if tries_login then
      refusals.begin_login(refusals.id_in(body))
    end
    refusal = keep_order(conn, frame_type, body)
  end
  if refusal then
    return answers.refuse(refusal)
  end
  local result = (adapter.handle or connections.protocol(conn).handle)(conn, frame_type, body)
  scheduler.check_not_stopped()
  adapter.answer(conn, result)
  if tries_login then
    refusals.end_login(conn)
  end
end

--- Gives a reply to the request that awaits it.
---@param conn moongate.Connection
---@param frame_type moongate.Type?
---@param key any
---@param body any
---@return boolean is_left Whether nobody awaits it, and it is to go to `on_unmatched`.
local function take_reply(conn, frame_type, key, body)
  if requests.deliver(conn, frame_type, key, body) or frame_type == nil then
    return false
  end
  C.script_count_unmatched()
  trace.frame(conn, "unmatched", frame_type, key)
  if connections.protocol(conn).script.on_unmatched then
    return true
  end
  local fields = connections.describe(conn, {})
  log.write("debug", "a reply that nobody awaits was dropped", fields, "unmatched")
  return false
end

---@param conn moongate.Connection
---@return moongate.KeptFrame|false
local function keep_if_wanted(conn)
  return connections.protocol(conn).keep_frames and kept_frames.add(conn)
end

---@param conn moongate.Connection
local function on_decode(conn)
  local adapter, kept, traced = connections.adapter(conn), keep_if_wanted(conn), trace.read(conn)
  local frame_type, body, key = adapter.decode(conn)
  if kept then
    kept_frames.note_decoded(conn, kept, frame_type, key)
  end
  local is_reply = key ~= nil and key ~= false
  if is_reply and not take_reply(conn, frame_type, key, body) or frame_type == nil then
    return
  elseif not adapter.is_type(frame_type) then
    error(("decode returned a %s first: %s"):format(type(frame_type), adapter.TYPE_RULE), 0)
  elseif C.script_admit(script, is_reply) then
    serve(conn, frame_type, body, kept, traced)
  else
    if traced then
      traced.is_parked = true
    end
    push_decoded(conn, frame_type, body, kept, traced)
    if C.script_is_overrun(script, job.slot) then
      requests.on_overrun(conn)
    end
  end
end

---@param conn moongate.Connection
local function on_unmatched(conn)
  local is_admitted = job.logged_in or not connections.protocol(conn).logins
  if job.is_decoded or is_admitted then
    local read = job.is_decoded and shift_decoded or connections.adapter(conn).decode
    local frame_type, body = read(conn)
    if is_admitted then
      lifecycle.call_hook(conn, "on_unmatched", frame_type, body)
    end
  end
end

--- Each function gets the job's connection, if the job has one.
---@type table<integer, fun(conn: moongate.Connection)>
local OTHER_JOBS = {
  [C.JOB_OPEN] = lifecycle.on_open,
  [C.JOB_CHOOSE] = choice.on_choose,
  [C.JOB_CONNECT] = lifecycle.on_connect,
  [C.JOB_IDLE] = lifecycle.on_idle,
  [C.JOB_RETIRE] = commands.on_retire,
  [C.JOB_ENDED] = lifecycle.on_ended,
  [C.JOB_CLOSE] = lifecycle.on_close,
  [C.JOB_UNMATCHED] = on_unmatched,
  [C.JOB_OVERRUN] = requests.on_overrun,
  [C.JOB_COMMAND] = commands.on_command,
  [C.JOB_OUTCOME] = calls.on_outcome,
  [C.JOB_FLUSHED] = files.on_flushed,
  [C.JOB_COLLECT] = core.collect,
  [C.JOB_ALARM] = scheduler.on_alarm,
  [C.JOB_RELOAD] = function(conn)
    lifecycle.call_hook(conn, "on_reload")
  end,
  [C.JOB_MEASURE] = function(conn)
    connections.adapter(conn).measure(conn)
  end,
  [C.JOB_LOG] = function(conn)
    C.script_log(script, conn.id, conn.id and #conn.id or 0)
  end,
  [C.JOB_REPLY] = function(conn)
    trace.read(conn)
    if take_reply(conn, job.type, job.number) then
      C.script_requeue(script)
    end
  end,
}

---@param kind integer
local function perform(kind)
  local conn = by_slot[job.slot]
  if kind == C.JOB_FRAME and job.is_decoded then
    serve(conn, shift_decoded(conn))
  elseif kind == C.JOB_FRAME then
    serve(conn, job.type, nil, keep_if_wanted(conn), trace.read(conn))
  elseif kind == C.JOB_DECODE then
    on_decode(conn)
  else
    OTHER_JOBS[kind](conn)
  end
end

return { run = scheduler.driver(perform, answers.fail) }
