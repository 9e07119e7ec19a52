-- What each kind of job does: from the C core's queue to a script's handlers and hooks.
local answers = require "moongate.answers"
local calls = require "moongate.calls"
local commands = require "moongate.commands"
local connection = require "moongate.connection"
local core = require "moongate.core"
local errors = require "moongate.errors"
local ffi = require "ffi"
local files = require "moongate.files"
local link = require "moongate.link"
local mqtt = require "moongate.mqtt"
local native = require "moongate.native"
local presence = require "moongate.presence"
local protocol = require "moongate.protocol"
local requests = require "moongate.requests"
local scheduler = require "moongate.scheduler"
local shapes = require "moongate.shapes"
local timers = require "moongate.timers"
local trace = require "moongate.trace"
local turns = require "moongate.turns"
local upgrade = require "moongate.upgrade"
local vendor = require "moongate.vendor"

local C, script, job = native.C, native.script, native.job
local by_slot, of_listener = link.by_slot, protocol.of_listener

local OVERLOADED = "the gateway is overloaded"

---@param running moongate.Running
---@param frame_type moongate.Type
---@return boolean
local function waited_too_long(running, frame_type)
  return job.arrived ~= 0 and C.script_gives_up(script, running.low_priority[frame_type] or false)
end

--- Why the current frame cannot be handled, if so.
---@param running moongate.Running
---@param frame_type moongate.Type
---@return moongate.Error?
local function screen(running, frame_type)
  if job.is_late then
    return errors.refusal("busy", "the gateway is draining")
  elseif waited_too_long(running, frame_type) then
    return errors.refusal("busy", OVERLOADED)
  elseif running.logins and not job.logged_in and not running.logins[frame_type] then
    return errors.refusal("unauthorized", "log in first")
  end
  local declared = running.script
  if not declared.on[frame_type] and not (declared.on_unknown and running.is_type(frame_type)) then
    return protocol.unknown_type(frame_type)
  end
end

---@param conn moongate.Connection
---@param running moongate.Running
---@param frame_type moongate.Type
---@param body any
---@return any
local function handle(conn, running, frame_type, body)
  trace.frame(conn, "frame", frame_type, job.is_request and job.number or nil, body)

  -- A login is never overtaken: what follows it depends on how it ends.
  if running.order_by and not (running.logins and running.logins[frame_type]) then
    local key = running.order_by(frame_type, body)
    scheduler.task().shared = true
    if key ~= nil then
      turns.take(conn, key)
      running = link.protocol(conn) -- a reload may have come meanwhile
      if waited_too_long(running, frame_type) then
        error(errors.refusal("busy", OVERLOADED))
      end
    end
  end

  local result = running.around(conn, frame_type, body)
  scheduler.check_not_stopped()
  return result
end

---@param conn moongate.Connection
---@param running moongate.Running
---@param frame_type moongate.Type?
---@param body any
local function on_vendor_frame(conn, running, frame_type, body)
  if frame_type == nil then
    return
  elseif running.vendor.is_mqtt then
    trace.frame(conn, "frame", frame_type, nil, body)
    return mqtt.serve(conn, frame_type --[[@as string]], body)
  end
  local refusal = screen(running, frame_type)
  if refusal then
    return answers.refuse(refusal)
  end
  vendor.answer(handle(conn, running, frame_type, body))
end

local function on_decode()
  local conn, running = by_slot[job.slot], of_listener[job.listener]
  local built_in = running.vendor.is_mqtt and mqtt.decode or nil
  on_vendor_frame(conn, running, vendor.decode(conn, running, built_in))
end

--- Apart from its caller, where the C pointer would outlive its trace and have to be allocated.
---@return moongate.Error?
local function read_body()
  local fault = C.script_body(script)
  if fault ~= nil then
    return errors.refusal(job.lacks_memory and "busy" or "bad_body", ffi.string(fault))
  end
end

local function on_frame()
  local conn, running, frame_type = by_slot[job.slot], of_listener[job.listener], job.type
  if running.vendor then
    return on_vendor_frame(conn, running, vendor.unpark(conn))
  end
  local refusal = screen(running, frame_type) or read_body()
  if refusal then
    return answers.refuse(refusal)
  end
  local result = handle(conn, running, frame_type, shapes.build())
  if job.is_request then
    trace.frame(conn, "response", frame_type, job.number, result)
    answers.respond(result)
  end
end

--- Calls a hook, if the protocol has it.
---@param name string
---@param conn moongate.Connection
---@return any
---@return any
local function call_hook(name, conn, ...)
  local hook = link.protocol(conn).script[name]
  if hook and not link.orphans[conn] then
    local task = scheduler.task()
    task.conn, task.label, task.fn = conn, name, hook
    local result, detail = hook(conn, ...)
    scheduler.check_not_stopped()
    return result, detail
  end
end

--- The hook may be a check, which must not fail open.
---@param conn moongate.Connection
---@param failure any
local function refuse_if_failed(conn, _, failure)
  if failure then
    conn:close("refused")
  end
end

local function on_connect()
  local conn = connection.open(job.slot, job.listener)
  if job.size > 0 then
    link.keep_facts(conn, ffi.string(C.script_facts(script), job.size))
  end
  trace.frame(conn, "open")
  if link.protocol(conn).upgrades and not upgrade.decide(conn, call_hook) then
    return
  end
  if link.protocol(conn).script.on_connect then
    scheduler.finally(refuse_if_failed, conn)
    call_hook("on_connect", conn)
  end
end

local function on_reply()
  local conn = by_slot[job.slot]
  if not requests.deliver(conn) and requests.keeps_unmatched(conn, job.type, job.number) then
    C.script_requeue(script)
  end
end

local function on_unmatched()
  local conn = by_slot[job.slot]
  local admitted = job.logged_in or not link.protocol(conn).logins
  if link.protocol(conn).vendor then
    local frame_type, body = vendor.unpark(conn)
    if admitted then
      call_hook("on_unmatched", conn, frame_type, body)
    end
  elseif admitted and C.script_body(script) == nil then
    call_hook("on_unmatched", conn, job.type, shapes.build())
  end
end

--- By `enum idle_kind`: the hook's word for it, and the reason to close with.
local IDLENESS = { [0] = { "read", "idle_timeout" }, { "write" }, { "all", "all_idle_timeout" } }

--- The kinds of idleness whose hook is running, by connection.
---@type table<string, table<moongate.Connection, true>>
local idling = { read = {}, write = {}, all = {} }

local function on_idle()
  local conn, kind, reason = by_slot[job.slot], unpack(IDLENESS[job.type])
  if idling[kind][conn] then
    return
  end
  local kept = false
  idling[kind][conn] = true
  scheduler.finally(function()
    idling[kind][conn] = nil
    if reason and not kept then
      C.script_close(script, link.slot(conn), reason, false)
    end
  end)
  kept = call_hook("on_idle", conn, kind) == true
end

local function on_ended()
  local conn = by_slot[job.slot]
  requests.fail_all(conn, requests.closed)
  timers.cancel_all(conn)
  commands.release(conn)
  presence.ending(conn, ffi.string(C.script_reason(script)))
end

local function on_retire()
  local conn = by_slot[job.slot]
  timers.cancel_all(conn)
  commands.retire(conn, function()
    C.script_retire(script, link.slot(conn))
  end)
end

local function on_close()
  local conn, reason = by_slot[job.slot], ffi.string(C.script_reason(script))
  if trace.watches(conn) then
    trace.record(conn, "close", { reason = reason })
  end
  local will = mqtt.close(conn, reason)
  connection.forget(conn)
  vendor.forget(conn)
  files.on_flushed(conn)
  scheduler.finally(presence.leave, conn)
  local ok, err = true, nil
  if will then
    ok, err = pcall(mqtt.execute, conn, will)
  end
  call_hook("on_close", conn, reason)
  if not ok then
    error(err, 0)
  end
end

local OTHER_JOBS = {
  [C.JOB_CONNECT] = on_connect,
  [C.JOB_REPLY] = on_reply,
  [C.JOB_MEASURE] = vendor.measure,
  [C.JOB_UNMATCHED] = on_unmatched,
  [C.JOB_IDLE] = on_idle,
  [C.JOB_ENDED] = on_ended,
  [C.JOB_CLOSE] = on_close,
  [C.JOB_RETIRE] = on_retire,
  [C.JOB_COMMAND] = commands.on_command,
  [C.JOB_OUTCOME] = calls.on_outcome,
  [C.JOB_FLUSHED] = function()
    files.on_flushed(by_slot[job.slot])
  end,
  [C.JOB_COLLECT] = core.collect,
  [C.JOB_ALARM] = scheduler.on_alarm,
  [C.JOB_RELOAD] = function()
    call_hook("on_reload", by_slot[job.slot])
  end,
  [C.JOB_OVERRUN] = function()
    requests.fail_all(by_slot[job.slot], requests.overrun)
  end,
}

---@param kind integer
local function perform(kind)
  if kind == C.JOB_FRAME then
    on_frame()
  elseif kind == C.JOB_DECODE then
    on_decode()
  else
    OTHER_JOBS[kind]()
  end
end

return { run = scheduler.driver(perform, answers.fail) }
