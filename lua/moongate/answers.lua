-- The current job's response, and what happens when a job fails.
local codec = require "moongate.codec"
local commands = require "moongate.commands"
local errors = require "moongate.errors"
local events = require "moongate.events"
local ffi = require "ffi"
local link = require "moongate.link"
local log = require "moongate.log"
local native = require "moongate.native"
local scheduler = require "moongate.scheduler"
local trace = require "moongate.trace"

local C, script, job = native.C, native.script, native.job

local INTERNAL = { code = "internal", message = "internal error" }

local answers = {}

--- The running job's connection, if it has one.
---@return moongate.Connection?
function answers.connection()
  local task = scheduler.peek()
  return task and task.conn or link.by_slot[job.slot]
end

---@param body any
function answers.respond(body)
  if body ~= nil then
    codec.pack(body)
  end
  local fault = C.script_respond(script, false, body ~= nil)
  if fault ~= nil then
    error(errors.failure("internal", ffi.string(fault)))
  end
end

---@param err moongate.Error
local function respond_with_error(err)
  if job.kind == C.JOB_FRAME and job.is_request then
    codec.pack { code = err.code, message = err.message }
    if C.script_respond(script, true, true) ~= nil and err ~= INTERNAL then
      respond_with_error(INTERNAL) -- the script's own message is too large to send
    end
  end
end

---@return table<string, any>
local function describe_job()
  local task, fields = scheduler.peek(), link.describe(answers.connection())
  fields.handler = task and task.label or ("on[0x%04x]"):format(job.type)
  return fields
end

--- Counts, traces and logs a job that ended in an error.
---@param level moongate.LogLevel
---@param message string
---@param fields table<string, any> With the `code` that the device gets.
---@param sampling_key string
local function note(level, message, fields, sampling_key)
  C.script_count_refusal(fields.code)
  log.write(level, message, fields, sampling_key)
  local conn = answers.connection()
  if conn and trace.watches(conn) then
    trace.record(conn, "error", fields)
  end
end

--- Answers with an error that is no fault of the script's.
---@param err moongate.Error
function answers.refuse(err)
  respond_with_error(err)
  local fields = describe_job()
  fields.code, fields.error = err.code, err.message
  local message = job.kind == C.JOB_COMMAND and "command refused" or "frame refused"
  note("info", message, fields, "refused " .. err.code)
end

--- Whether the current job is a logged-in device's frame. A login may hold a secret, so it is not.
---@param conn moongate.Connection
---@return boolean
local function is_worth_keeping(conn)
  local logins = link.protocol(conn).logins
  return job.kind == C.JOB_FRAME and job.logged_in and not (logins and logins[job.type])
end

---@param err any
---@param fiber thread
---@return string # The error with its place.
local function report(err, fiber)
  local task, conn = scheduler.peek(), answers.connection()
  -- A return value or a tail call fails after the script's own frames are gone.
  local fn = task and task.fn or conn and link.protocol(conn).script.on[job.type]
  local place = errors.place(fiber) or errors.origin(fn)
  local fields = describe_job()
  fields.error, fields.traceback = errors.located(err, place), errors.traceback(fiber)
  local expected = errors.kind(err) and err.code ~= "internal"
  fields.code = expected and err.code or "internal"
  note(expected and "warn" or "error", "script error", fields, "error " .. (place or ""))
  if conn and not expected and is_worth_keeping(conn) then
    events.keep_frame(conn, fields.error)
  end
  return fields.error
end

--- For a job that raised. The device learns the code of an error object, and nothing of any other.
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
    respond_with_error(kind and err.code ~= "internal" and err or INTERNAL)
    text = report(err, fiber)
  end
  if task and task.command then
    commands.fail(task, err, text)
  end
end

return answers
