-- Open files, and `conn:send_file`. All transfers of a file read one shared copy. Each goes on only
-- when the socket has taken its earlier chunks, so a slow device ties up only a few chunks.
local c_api = require "moongate.runtime.c_api"
local calls = require "moongate.runtime.calls"
local connections = require "moongate.runtime.connections"
local core = require "moongate.core"
local encodings = require "moongate.bytes.encodings"
local errors = require "moongate.runtime.errors"
local ffi = require "ffi"
local log = require "moongate.runtime.log"
local parts = require "moongate.runtime.parts"
local scheduler = require "moongate.runtime.scheduler"
local values = require "moongate.api.values"

local C, script = c_api.C, c_api.script

local WINDOW, RETRY_SECONDS = 32 * 1024, 0.5

--- `await_flush` and its calls take less than half of this much stack.
local FLUSH_SLOTS = 64

local files = {}

--- The part lists the transfers that wait until the socket has taken the connection's output.
local Flushing = parts.define("flushing",
  { step = parts.WAITS, close = scheduler.wake_all, save = parts.NOT_SAVED })

--- How many times scripts were loaded.
local version = 0

---@class moongate.Task
---@field version? integer The scripts' version when its first transfer began.

---@alias moongate.ChunkBody fun(bytes: string, offset: integer, size: integer): any

--- Whether a name stays inside the folder, even if a device chose it.
---@param name any
---@return boolean
function files.is_name(name)
  return type(name) == "string" and name:find("^[^/%z][^%z]*$") ~= nil
    and not ("/" .. name .. "/"):find("/%.%./")
end

---@param conn moongate.Connection
function files.on_flushed(conn)
  scheduler.wake_all((parts.get(conn, Flushing)))
  parts.remove(conn, Flushing)
end

--- A handler keeps alive what it refers to of its script, and a transfer may last for hours. So
--- when memory runs short at a reload, the transfers from before the previous one are ended.
function files.on_reload()
  version = version + 1
  local outdated = {}
  for _, tasks in ipairs(parts.all(Flushing)) do
    for _, task in ipairs(tasks) do
      outdated[#outdated + 1] = task.version < version - 1 and task or nil
    end
  end
  local function is_short()
    return collectgarbage("count") * 1024 > C.vm_memory_limit(c_api.vm) / 2
  end
  if outdated[1] and is_short() then
    collectgarbage()
    for _, task in ipairs(is_short() and outdated or {}) do
      scheduler.wake(task, errors.failure("busy", "the transfer kept an old script in memory"))
    end
  end
end

---@param conn moongate.Connection
local function check_can_send(conn)
  if not connections.can_send(conn) then
    error(errors.closed())
  end
end

--- `write_timeout` bounds this wait, so `handler_timeout` does not have to.
---@param conn moongate.Connection
local function await_flush(conn)
  scheduler.check_can_wait("conn:send_file")
  check_can_send(conn)
  local task, tasks = scheduler.task(), parts.get(conn, Flushing)
  if not tasks then
    tasks = parts.add(conn, Flushing, {})
    C.script_flush(script, connections.slot(conn))
  end
  task.version = task.version or version
  local _, err = scheduler.wait_in(tasks, math.huge, true)
  if err then
    error(err)
  end
end

---@param address number|ffi.cdata*
local function close(address)
  C.script_close_file(script, ffi.cast("const void *", ffi.cast("uintptr_t", address)))
end

---@class (private) moongate.FileCopy One version of a file, which stays in memory while it is held.
---@field bytes ffi.cdata*
---@field size integer
---@field digest string
---@field address number|ffi.cdata*
---@field holders integer

--- Waits while somebody is writing the file. It gives up just before the handler's time ends, since
--- a timeout would not name the cause.
---@param conn moongate.Connection
---@param name string
---@return number|ffi.cdata* address
local function load(conn, name)
  while true do
    local ticket = calls.ticket()
    C.script_open_file(script, connections.slot(conn), name, ticket)
    local address, err = calls.await(ticket, math.huge, close)
    if not err then
      return address
    end
    local cause = err.message:gsub("^.*: ", "") -- a device must not learn the folder's path
    if err.code == "unknown_file" then
      cause = cause .. "; a name is a path inside the `files` folder"
    end
    local is_unfinished = err.code == "file_busy"
    if not is_unfinished or scheduler.after(2 * RETRY_SECONDS) > scheduler.task().deadline then
      local code = is_unfinished and "busy" or err.code
      error(errors.failure(code, ("cannot read %s: %s"):format(name, cause), err.message))
    end
    log.write("warn", "a transfer waits for a file that is still being written",
      connections.describe(conn, { file = name, cause = cause }), "file busy")
    scheduler.wait(scheduler.after(RETRY_SECONDS))
    if connections.slot(conn) == 0 then
      error(errors.closed())
    end
  end
end

--- The caller holds the result.
---@param conn moongate.Connection
---@param name string
---@return moongate.FileCopy
function files.open(conn, name)
  local address = load(conn, name)
  local file = ffi.cast("const struct file *", ffi.cast("uintptr_t", address)) --[[@as any]]
  return { bytes = file.bytes, size = tonumber(file.size) --[[@as integer]], address = address,
    digest = encodings.hex.encode(ffi.string(file.sha256, ffi.sizeof(file.sha256))), holders = 1 }
end

---@param copy moongate.FileCopy
---@return moongate.FileCopy
function files.hold(copy)
  copy.holders = copy.holders + 1
  return copy
end

--- After the last hold has gone, this does nothing.
---@param copy moongate.FileCopy
function files.release(copy)
  copy.holders = copy.holders - 1
  if copy.holders == 0 then
    close(copy.address)
  end
end

---@param copy moongate.FileCopy
---@param offset any
function files.check_offset(copy, offset)
  if not values.is_integer(offset, 0, copy.size) then
    error(errors.refusal("bad_offset", ("the offset must be from 0 to %d"):format(copy.size)))
  end
end

---@param conn moongate.Connection
---@param name string
---@param offset integer
---@param chunk integer
---@param send fun(bytes: string, offset: integer, size: integer)
---@return integer size
function files.send(conn, name, offset, chunk, send)
  check_can_send(conn)
  local file = files.open(conn, name)
  local size = file.size
  scheduler.finally(files.release, file)
  files.check_offset(file, offset)
  repeat
    local stop = math.min(offset + WINDOW, size)
    while offset < stop do
      local length = math.min(chunk, size - offset)
      send(ffi.string(file.bytes + offset, length), offset, size)
      offset = offset + length
    end
    -- A transfer may wait for hours, so its sent chunks must neither stay alive nor be counted.
    core.clear_stack(FLUSH_SLOTS)
    C.script_ignore_growth(script)
    await_flush(conn)
  until offset == size
  files.release(file)
  check_can_send(conn)
  return size
end

return files
