-- `gw.file`. A connection keeps to the version of a file with which its transfer began, whether one
-- command sends all the blocks or the device asks for each in a frame of its own.
local c_api = require "moongate.runtime.c_api"
local connections = require "moongate.runtime.connections"
local errors = require "moongate.runtime.errors"
local ffi = require "ffi"
local files = require "moongate.runtime.files"
local parts = require "moongate.runtime.parts"
local scheduler = require "moongate.runtime.scheduler"
local values = require "moongate.api.values"

local IDLE_SECONDS, TRANSFER_LIMIT = 60, 16
local LARGEST = 0x20000000000000 -- of the integers that a double holds exactly

local file = {}

---@class moongate.Task
---@field copies? table<string, moongate.FileCopy> What it has read stays the same until it ends.

---@class (private) moongate.Transfer: moongate.Sleeper
---@field name string
---@field digest string? Of the version from which it last took bytes.
---@field copy moongate.FileCopy? An idle transfer gives this up, and remembers only the digest.
---@field is_announced boolean? Its last read took no bytes, so the first block is yet to come.

---@param transfer moongate.Transfer
local function rest(transfer)
  scheduler.cancel_alarm(transfer)
  if transfer.copy then
    files.release(transfer.copy)
    transfer.copy = nil
  end
end

--- A transfer goes on as an idle one does, if its file is still the same.
---@param transfers moongate.Transfer[]
local function save(transfers)
  local saved = {}
  for i, transfer in ipairs(transfers) do
    saved[i] = { name = transfer.name, digest = transfer.digest }
  end
  return saved
end

--- The part lists the connection's transfers, the oldest first.
local Transfers = parts.define("transfers", { step = parts.DEVICES, save = save })

---@param transfers moongate.Transfer[]
function Transfers.restore(transfers)
  for _, transfer in ipairs(transfers) do
    transfer.ring = rest
  end
  return transfers
end

---@param transfers moongate.Transfer[]
function Transfers.close(transfers)
  for _, transfer in ipairs(transfers) do
    rest(transfer)
  end
end

---@param conn moongate.Connection
---@param name string
---@return moongate.Transfer?
local function find(conn, name)
  for _, transfer in ipairs(parts.get(conn, Transfers) or {}) do
    if transfer.name == name then
      return transfer
    end
  end
end

--- Makes `copy` the version that the connection's later handlers go on with.
---@param conn moongate.Connection
---@param name string
---@param copy moongate.FileCopy
---@param is_announced boolean
local function remember(conn, name, copy, is_announced)
  local transfer = find(conn, name)
  if not transfer then
    local transfers = parts.get(conn, Transfers) or parts.add(conn, Transfers, {})
    if #transfers == TRANSFER_LIMIT then
      rest(table.remove(transfers, 1))
    end
    transfer = { name = name, ring = rest }
    table.insert(transfers, transfer)
  end
  files.hold(copy)
  rest(transfer)
  transfer.copy, transfer.is_announced = copy, is_announced
  transfer.digest = not is_announced and copy.digest or transfer.digest
  scheduler.set_alarm(transfer, scheduler.after(IDLE_SECONDS))
end

--- Returns the version for a handler's first read, which the handler then holds.
---@param conn moongate.Connection
---@param name string
---@param offset integer
---@param size integer
---@return moongate.FileCopy
local function choose(conn, name, offset, size)
  local transfer = find(conn, name)
  if transfer and transfer.copy and (offset > 0 or transfer.is_announced and size > 0) then
    scheduler.finally(files.release, files.hold(transfer.copy))
    return transfer.copy
  end
  local copy = files.open(conn, name)
  scheduler.finally(files.release, copy)
  return copy
end

--- Reads a block of a file in the listener's `files` folder. If the file is replaced, a connection
--- [goes on with the old one](jobs.md#when-the-file-is-replaced) until it starts again at offset 0.
--- Raises `unknown_file` if there is no such file, `busy` if it is still being written, and
--- `bad_offset` past its end.
---@async
---@param name string
---@param offset integer? From 0, which is the default.
---@param size integer? By default, the rest of the file. Pass 0 to learn only its size and digest.
---@return string bytes Fewer than `size` at the end of the file.
---@return integer file_size
---@return string sha256 Of the whole file, in hex.
function file.read(name, offset, size)
  offset, size = offset or 0, size or LARGEST
  if not files.is_name(name) then
    error("gw.file: a name is a path inside the `files` folder", 2)
  elseif not values.is_integer(size, 0, LARGEST) then
    error("gw.file: a size is a whole number of bytes", 2)
  elseif not values.is_integer(offset, 0, LARGEST) then
    error(errors.refusal("bad_offset", "an offset is a whole number from 0"))
  end
  scheduler.check_can_wait("gw.file")
  local task = scheduler.task()
  local conn = task.conn or connections.by_slot[c_api.job.slot]
  if not conn or connections.slot(conn) == 0 then
    error(errors.closed())
  end
  task.copies = task.copies or {}
  local copy, transfer = task.copies[name] or choose(conn, name, offset, size), find(conn, name)
  if offset > 0 and transfer and transfer.digest and transfer.digest ~= copy.digest then
    error(errors.refusal("file_changed", name .. " has been replaced; start again at offset 0"))
  end
  task.copies[name] = copy
  files.check_offset(copy, offset)
  if connections.slot(conn) ~= 0 then -- it may have closed while the file was opened
    remember(conn, name, copy, size == 0)
  end
  return ffi.string(copy.bytes + offset, math.min(size, copy.size - offset)), copy.size, copy.digest
end

return file
