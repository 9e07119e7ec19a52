-- The current job's response, and what happens when a job fails.
local c_api = require "moongate.runtime.c_api"
local commands = require "moongate.runtime.commands"
local connections = require "moongate.runtime.connections"
local errors = require "moongate.runtime.errors"
local events = require "moongate.api.events"
local ffi = require "ffi"
local frame_types = require "moongate.runtime.frame_types"
local log = require "moongate.runtime.log"
local masking = require "moongate.runtime.masking"
local refusals = require "moongate.runtime.refusals"
local scheduler = require "moongate.runtime.scheduler"
local trace = require "moongate.runtime.trace"
local values = require "moongate.api.values"

local C, script, job = c_api.C, c_api.script, c_api.job

local ERROR_TEXT_LIMIT, LOGIN_LIMIT = 4096, 16384

--- A sound script meets these failures too, so the frame that led to one is not stored.
local ROUTINE = { timeout = true, closed = true, busy = true }

local answers = {}

--- The running job's connection, if it has one.
---@return moongate.Connection?
function answers.connection()
  local task = scheduler.peek()
  return task and task.conn or connections.by_slot[job.slot]
end

---@param err moongate.Error
local function respond_with_error(err)
  if job.kind == C.JOB_FRAME and job.is_request then
    local conn = connections.by_slot[job.slot]
    connections.adapter(conn).refuse(conn, err)
    job.is_request = false -- a further error in this job must not answer again
  end
end

--- The type of the current JOB_FRAME, unless it was decoded and has no handler of its own.
---@return moongate.Type?
local function type_of_job()
  if job.is_decoded then
    return frame_types.by_number[job.type]
  end
  return job.type
end

--- The script's function that the current job runs.
---@return string label
---@return function?
local function running_code()
  local task, conn = scheduler.peek(), answers.connection()
  local running = conn and connections.protocol(conn)
  if task and task.label or not running then
    return task and task.label or "", task and task.fn
  elseif job.kind == C.JOB_DECODE then
    return "decode", running.script.decode
  elseif job.kind == C.JOB_MEASURE then
    local key = job.number == 1 and "when" or "size"
    return key, running.framing.rules[job.type + 1][key] --[[@as function]]
  end
  local frame_type = type_of_job()
  if frame_type == nil then
    return "on_unknown", running.script.on_unknown
  end
  return ("on[%s]"):format(frame_types.name(frame_type)), running.script.on[frame_type]
end

---@return string
local function frame_bytes()
  local size = ffi.new("size_t[1]") --[[@as integer[] ]]
  local bytes = C.script_frame_bytes(script, size)
  return ffi.string(bytes, size[0])
end

--- An error's text may quote the secret that its frame has presented.
---@param conn moongate.Connection?
---@param text string
---@return string
local function without_secrets(conn, text)
  local task = scheduler.task()
  if not conn or job.kind ~= C.JOB_FRAME and job.kind ~= C.JOB_DECODE then
    return text
  end
  local running = connections.protocol(conn)
  local is_early = not job.logged_in and running.logins and not running.identity_only
  if is_early or task.has_secret or job.kind == C.JOB_FRAME
    and answers.is_secret_login(conn, type_of_job()) then
    return masking.quotations(text:sub(1, ERROR_TEXT_LIMIT), frame_bytes():sub(1, LOGIN_LIMIT),
      conn.id or task.claimed_id)
  end
  return text
end

--- Counts, traces and logs a job that ended in an error.
---@param level moongate.LogLevel
---@param message string
---@param fields table<string, any> It has the `code` that the device gets.
---@param sampling_key string
local function record_error(level, message, fields, sampling_key)
  local conn = answers.connection()
  fields.error = without_secrets(conn, fields.error)
  C.script_count_refusal(script, conn and connections.slot(conn) or 0, conn and conn.id,
    fields.code)
  refusals.on_failure(conn, fields.code)
  fields.id = not (conn and conn.id) and scheduler.task().claimed_id or nil
  log.write(level, message, connections.describe(conn, fields), sampling_key)
  trace.record(conn, "error", { handler = fields.handler, code = fields.code, error = fields.error,
    traceback = fields.traceback })
end

--- Answers with an error that is no fault of the script's.
---@param err moongate.Error
function answers.refuse(err)
  respond_with_error(err)
  local fields = { handler = running_code(), code = err.code, error = err.message }
  local message = job.kind == C.JOB_COMMAND and "command refused" or "frame refused"
  record_error("info", message, fields, "refused " .. err.code)
end

--- By script, the `login` types that were seen to carry a secret. A device may repeat its login,
--- and the handler may then fail before it gets to the secret. This outlasts reloads, as the
--- connections do.
---@type table<integer, table<moongate.Type, true>>
local secret_types = {}

---@class moongate.Task
---@field has_secret? boolean Its frame has presented a secret.
---@field shows_secret? boolean Whether a search of its frame found one; nil before the search.

--- Notes that the current frame holds a secret, so that it is never stored or traced.
---@param secret any
function answers.note_secret(secret)
  scheduler.task().has_secret = true
  trace.note_secret(answers.connection(), secret)
  local frame_type = job.kind == C.JOB_FRAME and type_of_job()
  local logins = frame_type and connections.protocol(connections.by_slot[job.slot]).logins
  if frame_type and logins and logins[frame_type] then
    secret_types[job.protocol_key] = secret_types[job.protocol_key] or {}
    secret_types[job.protocol_key][frame_type] = true
  end
end

--- Whether the current frame is a login with a secret, and not a report that is listed under
--- `login`. A script may check the secret by itself, so `gw.authenticate` is not the only sign.
--- What the handler did before is none: a login and a report that logs in can do just the same.
---@param conn moongate.Connection
---@param frame_type moongate.Type?
---@return boolean
function answers.is_secret_login(conn, frame_type)
  local running, seen = connections.protocol(conn), secret_types[job.protocol_key]
  if frame_type == nil or not (running.logins and running.logins[frame_type]) then
    return false
  elseif seen and seen[frame_type] then
    return true
  elseif running.identity_only then
    return false
  end
  local task = scheduler.task()
  if task.shows_secret == nil then
    task.shows_secret = masking.is_in_frame(frame_bytes(), running.secrets)
  end
  return task.shows_secret
end

--- Whether the current job is a logged-in device's frame that holds no secret.
---@param conn moongate.Connection
---@return boolean
local function is_worth_keeping(conn)
  if job.kind ~= C.JOB_FRAME then
    return job.kind == C.JOB_DECODE and job.logged_in and not job.is_login
  end
  if scheduler.task().has_secret or answers.is_secret_login(conn, type_of_job()) then
    return false
  end
  -- The frame that logged its device in may hold a secret that the script checked by itself.
  return job.logged_in or conn.id ~= nil and connections.protocol(conn).identity_only == true
end

--- Stores the current frame, on which the script failed, as an `error` event.
---@param conn moongate.Connection
---@param text string
local function keep_frame(conn, text)
  local fault = events.draft(conn, "error", {
    listener = connections.protocol(conn).listener,
    error = text:sub(1, ERROR_TEXT_LIMIT),
    bytes = values.bin(frame_bytes()),
  }, true)
  if fault == nil then
    fault = C.script_emit(script, true)
  end
  if fault ~= nil then
    local fields = connections.describe(conn, { error = ffi.string(fault) })
    log.write("warn", "the frame that the script failed on is not kept", fields, "frame not kept")
  end
end

---@param err any
---@param fiber thread
---@return string # The error with its place.
local function report(err, fiber)
  -- A return value or a tail call fails after the script's own frames are gone.
  local label, fn = running_code()
  local place = errors.place(fiber, err) or errors.origin(fn)
  local fields = { handler = label }
  fields.error, fields.traceback = errors.located(err, place), errors.traceback(fiber, err)
  local expected = errors.kind(err) and err.code ~= "internal"
  fields.code = expected and err.code or "internal"
  record_error(expected and "warn" or "error", "script error", fields, "error " .. (place or ""))
  local conn = answers.connection()
  local is_routine = expected and (ROUTINE[err.code] or errors.is_remote(err))
  if not is_routine then
    C.script_note_error(script, fields.listener, place, fields.handler, fields.device, fields.error,
      fields.traceback)
  end
  if conn and not is_routine and is_worth_keeping(conn) then
    keep_frame(conn, fields.error)
  end
  return fields.error
end

--- Answers a job that raised. The device learns the code of an error object, and nothing else.
---@param err any
---@param fiber thread
function answers.fail(err, fiber)
  local kind = errors.kind(err)
  if kind and not (type(err.code) == "string" and type(err.message) == "string") then
    kind, err = nil, "an error object's code and message must stay strings"
  end
  local task, text = scheduler.peek(), ""
  if kind == "refusal" then
    answers.refuse(err)
  else
    respond_with_error(kind and err.code ~= "internal" and err or errors.INTERNAL)
    text = report(err, fiber)
  end
  if task and task.command then
    commands.fail(task, err, text)
  end
end

return answers
