-- `wait_for_store`: where a device will not send its data again, a handler waits for a store that
-- is full or failing. The connection's later frames queue behind it, until reading pauses.
local c_api = require "moongate.runtime.c_api"
local calls = require "moongate.runtime.calls"
local connections = require "moongate.runtime.connections"
local errors = require "moongate.runtime.errors"
local ffi = require "ffi"
local log = require "moongate.runtime.log"
local scheduler = require "moongate.runtime.scheduler"

local C, script, job = c_api.C, c_api.script, c_api.job

local FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.05, 1

--- A device whose events wait has a shared value under this prefix, since its next login may reach
--- another worker. The value is msgpack's `true`.
local WAITING, TRUE = "\0waiting for the store:", "\xc3"
--- The value outlasts the wait a little, so that the socket is read before a new login closes it.
local AFTER_WAIT_MS = 2000

local store_wait = {}

---@class moongate.Task
---@field may_use_reserve? boolean Its next event tries the store's reserve before it waits.

--- The running job's connection, if the job is to wait for the store. The sender of a request or
--- a command is told of the failure instead.
---@return moongate.Connection?
function store_wait.connection()
  local task = scheduler.task()
  local conn = task.conn or connections.by_slot[job.slot]
  local is_answered = task.command or job.kind == C.JOB_FRAME and job.is_request
  return conn and not is_answered and connections.protocol(conn).wait_for_store and conn or nil
end

---@param conn moongate.Connection
---@param ms number
local function refuse_logins(conn, ms)
  if conn.id then
    local key = WAITING .. conn.id
    C.script_shared_set(script, key, #key, TRUE, #TRUE, ms, nil, 0)
  end
end

--- Once in, the device would send and forget what it has queued, and each of its connections would
--- leave another handler waiting. Other protocols do neither, so their logins skip the lookup.
---@param conn moongate.Connection
---@param id string
function store_wait.check_login(conn, id)
  if not connections.protocol(conn).wait_for_store then
    return
  end
  local key = WAITING .. id
  C.script_shared_get(script, key, #key)
  if C.script_shared_value_size(script) > 0 then
    error(errors.refusal("not_stored", "the device's earlier events still wait for the store"))
  end
end

---@param conn moongate.Connection
---@param cause string
local function begin(conn, cause)
  refuse_logins(conn, scheduler.handler_timeout + AFTER_WAIT_MS)
  log.write("warn", "a device's events wait for the store",
    connections.describe(conn, { cause = cause }), "store wait")
end

--- Call this when the store has refused events. Returns the cause, unless it takes them in the end.
---@param fault ffi.cdata*
---@param at number When to stop waiting.
---@param send fun(): ffi.cdata*? Offers the events again, and returns any fault.
---@return string?
function store_wait.retry(fault, at, send)
  local conn, cause = store_wait.connection(), ffi.string(fault) ---@type any, string?
  if not conn then
    return cause
  end
  local task = scheduler.task()
  if task.may_use_reserve then
    task.may_use_reserve = nil
    C.script_use_reserve(script)
    if send() == nil then
      return nil
    end
  end
  begin(conn, cause --[[@as string]])
  local seconds, is_last = FIRST_RETRY_SECONDS, false
  while cause and not is_last and not C.script_was_too_large(script) and scheduler.now() < at do
    scheduler.try_wait(math.min(scheduler.after(seconds), at), true)
    seconds, is_last = math.min(2 * seconds, LONGEST_RETRY_SECONDS), scheduler.is_halted()
    refuse_logins(conn, scheduler.handler_timeout + AFTER_WAIT_MS)
    if is_last then
      C.script_use_reserve(script)
    end
    local again = send()
    cause = again ~= nil and ffi.string(again) or nil
  end
  refuse_logins(conn, AFTER_WAIT_MS)
  if cause and at == math.huge then
    log.write("error", "events are lost: they cannot wait for the store any longer",
      connections.describe(conn, { cause = cause }), "events lost")
  end
  return cause
end

--- Call this when the wait for events that the store has taken ends in an error. It waits on past
--- `handler_timeout`, so that the handler's further events are not lost.
---@param err moongate.Error
---@param ticket integer
---@param at number
---@return moongate.Error?
function store_wait.await_again(err, ticket, at)
  local task, conn, last = scheduler.task(), store_wait.connection(), err ---@type any, any, any
  while conn and last and task.overdue and not scheduler.is_halted() do
    task.overdue, task.deadline = nil, false
    begin(conn, "the disk is slow or fails")
    last = select(2, calls.await(ticket, at))
    refuse_logins(conn, AFTER_WAIT_MS)
  end
  return last
end

return store_wait
