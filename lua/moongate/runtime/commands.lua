-- Runs the commands that backends and scripts give a device.
local c_api = require "moongate.runtime.c_api"
local calls = require "moongate.runtime.calls"
local codec = require "moongate.runtime.codec"
local connections = require "moongate.runtime.connections"
local errors = require "moongate.runtime.errors"
local new_table = require "table.new"
local parts = require "moongate.runtime.parts"
local presence = require "moongate.runtime.presence"
local scheduler = require "moongate.runtime.scheduler"
local shapes = require "moongate.runtime.shapes"
local trace = require "moongate.runtime.trace"
local values = require "moongate.api.values"

local C, script, job = c_api.C, c_api.script, c_api.job

local commands = {}

local EXPIRED, WENT_OFFLINE = "the command's time ran out", "the device went offline"

---@class moongate.Commands A connection has this part while it has commands, or in a drain.
---@field count integer
---@field held moongate.Task[] These wait for the login to be over.
---@field running moongate.Task[] These have started, the oldest first.
---@field is_retiring boolean?

local Commands = parts.define("commands", { step = parts.WAITS, save = parts.NOT_SAVED })

--- Starts the first command that is held, which starts the next, so that they keep their order.
---@param part moongate.Commands
---@param conn moongate.Connection
local function release(part, conn)
  if part.held[1] and (presence.is_admitted(conn) or not connections.can_receive(conn)) then
    scheduler.wake(part.held[1])
  end
end
Commands.admit, Commands.stop, Commands.close = release, release, release

---@param conn moongate.Connection
---@return moongate.Commands
local function commands_of(conn)
  return parts.get(conn, Commands) or parts.add(conn, Commands,
    { count = 0, held = {}, running = new_table(1, 0) })
end

--- Call this just before each write to a device. It raises in a command that has expired.
function commands.before_write()
  local task = scheduler.peek()
  if task and task.command and not C.script_command_may_write(script, task.command) then
    error(errors.failure("timeout", EXPIRED))
  end
end

--- The seconds that the running command has left, or 0 outside a command.
---@return number
function commands.time_left()
  local task = scheduler.peek()
  local command = task and task.command
  return command and (C.script_command_deadline(command) - scheduler.now()) / 1000 or 0
end

--- Notes how far the running command is. Outside a command, it is the connection's oldest.
---@param conn moongate.Connection
---@param done number
---@param total number
function commands.set_progress(conn, done, total)
  local task, part = scheduler.peek(), parts.get(conn, Commands)
  if not (task and task.command) then
    task = part and part.running[1]
  end
  if task and task.command then
    C.script_set_progress(task.command, done, total)
  end
end

---@param command ffi.cdata*
---@param outcome integer
---@param code string
---@param message string
local function refuse(command, outcome, code, message)
  codec.pack { code = code, message = message }
  C.script_answer_command(script, command, outcome)
end

--- Answers for a command whose function raised.
---@param task moongate.Task
---@param err any
---@param text string The error with its place in the script.
function commands.fail(task, err, text)
  local command, kind = task.command --[[@as ffi.cdata*]], errors.kind(err)
  task.command = nil
  local own = kind == "failure" and not errors.is_remote(err)
  if own and err.code == "closed" and not C.script_command_was_written(command) then
    refuse(command, calls.OFFLINE, "offline", WENT_OFFLINE)
  elseif kind then
    local outcome = own and ({ timeout = calls.TIMEOUT, busy = calls.BUSY })[err.code]
    refuse(command, outcome or calls.FAILED, err.code, err.message)
  else
    refuse(command, calls.FAILED, "internal", text)
  end
end

---@param conn moongate.Connection
---@param part moongate.Commands
local function leave(conn, part)
  part.count = part.count - 1
  if part.count == 0 and part.is_retiring then
    C.script_retire(script, connections.slot(conn))
  elseif part.count == 0 then
    parts.remove(conn, Commands)
  end
end

--- A command that declares its arguments gets a table, in which null counts as left out. Only for
--- the type `any` is null a value.
---@param args table?
---@param types table<string, string>
---@return table
local function without_nulls(args, types)
  args = args or {}
  for key, value in pairs(args) do
    if value == values.null and not types[key]:find("any") then
      args[key] = nil
    end
  end
  return args
end

---@param task moongate.Task
---@param conn moongate.Connection
---@param id string
---@param name string
---@param args any
local function run(task, conn, id, name, args)
  local part, command = commands_of(conn), task.command --[[@as ffi.cdata*]]
  part.count = part.count + 1
  scheduler.finally(leave, conn, part)
  if not presence.is_admitted(conn) or part.held[1] then
    scheduler.wait_in(part.held, task.deadline)
    release(part, conn)
  end
  task.command = nil
  local fn = connections.protocol(conn).script.commands[name]
    or (connections.adapter(conn).commands or {})[name]
  if not ((conn.id == id or presence.find(conn, id)) and connections.can_receive(conn)) then
    return refuse(command, calls.OFFLINE, "offline", WENT_OFFLINE)
  elseif not fn then
    local message = "the device's script has no such command; `moongate ctl scripts` lists them"
    return refuse(command, calls.UNKNOWN_COMMAND, "unknown_command", message)
  elseif scheduler.now() >= task.deadline or C.script_command_has_expired(script, command)
    or not presence.is_admitted(conn) then
    return refuse(command, calls.TIMEOUT, "timeout", EXPIRED)
  end
  local rules = connections.protocol(conn).command_rules
  local declared = rules.packed[name]
  if declared then
    if not C.script_check_arguments(script, command, declared, #declared) then
      return
    end
    args = without_nulls(args, rules.arguments[name])
  end

  table.insert(part.running, task)
  scheduler.finally(values.remove, part.running, task)
  task.command, task.fn = command, fn
  local result = task.fn(conn, args, presence.find(conn, id))
  scheduler.check_not_stopped()
  codec.pack(result)
  task.command = nil
  C.script_answer_command(script, command, calls.OK)
end

---@param conn moongate.Connection?
function commands.on_command(conn)
  local command, part = C.script_take_command(script), conn and parts.get(conn, Commands)
  if command == nil then
    return
  elseif not conn then
    return refuse(command, calls.OFFLINE, "offline", WENT_OFFLINE)
  elseif part and part.is_retiring then
    return refuse(command, calls.BUSY, "busy", "the gateway is draining")
  elseif part and part.count >= C.script_max_commands(script, job.slot) then
    return refuse(command, calls.BUSY, "busy", "the device has max_commands under way")
  elseif not C.script_has_room(script) then
    return refuse(command, calls.BUSY, "busy", "too many handlers wait on the device's worker")
  end
  local task = scheduler.task()
  task.conn, task.label, task.command = conn, "commands", command -- answered even if building fails
  local call = shapes.build()
  local id, name, args = call[1], tostring(call[2]), call[3]
  task.label = "commands." .. name
  task.deadline = C.script_command_deadline(command)
  if args == values.null then
    args = nil
  end
  trace.command(conn, name, args)
  run(task, conn, id, name, args)
end

--- The gateway drains. The connection refuses further commands, and closes once it has none.
---@param conn moongate.Connection
function commands.on_retire(conn)
  parts.notify(conn, "retire")
  local part = commands_of(conn)
  part.is_retiring = true
  if part.count == 0 then
    C.script_retire(script, connections.slot(conn))
  end
end

return commands
