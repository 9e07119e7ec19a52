-- A device's saved values, which the store keeps while the device is offline. The forms of a change
-- and of a row are in core/bus/saved_values.h.
local c_api = require "moongate.runtime.c_api"
local calls = require "moongate.runtime.calls"
local codec = require "moongate.runtime.codec"
local errors = require "moongate.runtime.errors"
local ffi = require "ffi"
local scheduler = require "moongate.runtime.scheduler"
local store_wait = require "moongate.runtime.store_wait"

local C, script = c_api.C, c_api.script

--- Each key starts with one of these, which names its space.
local saved = { SCRIPT = "0", SESSION = "1", RETAINED = "2" }

---@alias moongate.SavedRow [string, string, integer, boolean, integer, string]

---@param key string
---@param value any Nil deletes the key.
---@param ttl number? Seconds.
---@param is_held boolean? Whether the ttl starts only when the gateway restarts.
---@param on_expiry string? A change from `saved.encode_change`.
---@return moongate.SavedRow
function saved.row(key, value, ttl, is_held, on_expiry)
  if value == nil then
    return { key, "", 0, false, 0, "" }
  end
  local ms = ttl and math.max(math.ceil(ttl * 1000), 1) or 0
  return { key, codec.msgpack.encode(value), ms, is_held or false, 0, on_expiry or "" }
end

--- The records of the events that `events.draft` has gathered.
---@return string
function saved.drafted()
  return ffi.string(C.script_draft_bytes(script), C.script_draft_size(script))
end

---@param conn moongate.Connection
---@param rows moongate.SavedRow[]
---@param records string
---@return string
function saved.encode_change(conn, rows, records)
  return codec.msgpack.encode { conn.id, rows, records }
end

---@param conn moongate.Connection
---@return boolean
function saved.may_exist(conn)
  local id = conn.id --[[@as string]]
  return (C.script_may_have_values(script, id, #id))
end

--- Waits for the values whose keys have a prefix. They come by their keys without the space.
---@param conn moongate.Connection
---@param prefix string
---@param at number When to stop waiting.
---@return table<string, any>
---@return boolean is_complete
function saved.load(conn, prefix, at)
  if not saved.may_exist(conn) then
    return {}, true
  end
  local ticket, bytes, found = calls.ticket(), conn.id .. prefix, {}
  C.script_load_values(script, ticket, conn.session, bytes, #bytes, #conn.id)
  local answer, err = calls.await(ticket, at)
  if err then
    error(err)
  end
  for _, row in ipairs(answer[2][2]) do
    found[row[1]:sub(2)] = codec.msgpack.decode(row[2])
  end
  return found, answer[1]
end

---@param conn moongate.Connection
---@param ticket integer
---@param rows moongate.SavedRow[]
---@param records string?
---@param is_unfenced boolean?
---@return ffi.cdata*? fault Only with `records`.
local function send(conn, ticket, rows, records, is_unfenced)
  local id = conn.id --[[@as string]]
  codec.pack { id, rows, records or "" }
  return (
    C.script_save_values(script, ticket, conn.session, id, #id, records ~= nil, not is_unfenced))
end

---@param fault ffi.cdata*
---@param at number
---@param ... any The arguments of `send`.
local function send_again(fault, at, ...)
  local arguments = { ... }
  local cause = store_wait.retry(fault, at, function() return send(unpack(arguments, 1, 5)) end)
  if cause then
    error(errors.failure("busy", "nothing was stored: " .. cause))
  end
end

--- Stores rows and events in one commit, and waits for the sync. Raises `busy` as `publish` does.
---@param conn moongate.Connection
---@param rows moongate.SavedRow[]
---@param records string? With nil, no limit applies, so the caller must bound the rows itself.
---@param at number?
---@param is_unfenced boolean? Whether to store them even if the device has logged in again.
---@return moongate.Error? # `replaced`, `quota_exceeded` or `timeout`.
function saved.write(conn, rows, records, at, is_unfenced)
  local ticket = calls.ticket()
  local fault = send(conn, ticket, rows, records, is_unfenced)
  at = at or math.huge
  if fault ~= nil then
    send_again(fault, at, conn, ticket, rows, records, is_unfenced)
  end
  local _, err = calls.await(ticket, at)
  return err and store_wait.await_again(err, ticket, at)
end

--- Stores rows with no wait and no limit.
---@param conn moongate.Connection
---@param rows moongate.SavedRow[]
---@param on_stored function? Runs after the sync, and may not wait.
function saved.post(conn, rows, on_stored)
  send(conn, on_stored and calls.expect(on_stored) or 0, rows)
end

--- Like `saved.write`, for rows that no limit applies to. It raises any error.
---@param conn moongate.Connection
---@param rows moongate.SavedRow[]
function saved.sync(conn, rows)
  scheduler.check_can_wait("saving")
  local err = saved.write(conn, rows)
  if err then
    error(err)
  end
end

return saved
