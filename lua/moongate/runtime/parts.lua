-- The optional parts of a connection's state, such as its timers or its requests to the device.
-- A connection has a part only while it needs one, and no module keeps a table of its own by
-- connection. So closing the parts frees everything.
local connections = require "moongate.runtime.connections"
local log = require "moongate.runtime.log"

--- The steps in which parts close, in their order.
local parts = {
  --- These parts wake the handlers that wait for the connection, and drop their data.
  WAITS = 1,
  --- These run the script's handlers a last time. The script's `on_close` follows them.
  HANDLERS = 2,
  --- The connection's devices go offline, after their last events.
  DEVICES = 3,
}

--- Each function gets the part and its connection. A kind leaves out those that it has no use for.
---@class moongate.PartKind
---@field step integer
---@field name? string
---@field save fun(part: any, conn: moongate.Connection): any Plain data for an upgrade, or nil.
---@field restore? fun(saved: any, conn: moongate.Connection): table? By default, it is as saved.
---@field admit? fun(part: any, conn: moongate.Connection) The login's handler has ended.
---@field retire? fun(part: any, conn: moongate.Connection) The gateway drains.
---@field stop? fun(part: any, conn: moongate.Connection) Nothing more will come from the device.
---@field close? fun(part: any, conn: moongate.Connection, reason: string)

---@type table<string, moongate.PartKind>
local kinds = {}

--- The `save` of a part that is plain data.
---@param part table
---@return table
function parts.AS_IS(part)
  local copy = {}
  for key, value in pairs(part) do
    copy[key] = value
  end
  return copy
end

--- The `save` of a part that only running handlers need, since none outlasts an upgrade.
function parts.NOT_SAVED() end

--- Declares a kind of part. Later releases find what it saved by `name`, so that never changes.
---@param name string
---@param kind moongate.PartKind
---@return moongate.PartKind
function parts.define(name, kind)
  assert(kind.save, "a kind of part needs `save`: a function, parts.AS_IS or parts.NOT_SAVED")
  assert(not kinds[name], "two kinds of part have one name")
  kinds[name], kind.name = kind, name
  return kind
end

--- A connection's parts form a list, sorted by step, and each has its kind as its metatable. The
--- links lie here, where scripts cannot follow them and an idle connection needs no room for one.
---@type table<table, table>
local following = {}

--- Returns the part of that kind, if there is one, and what precedes its place in the list.
---@param previous table
---@param kind moongate.PartKind
---@return any
---@return table
local function find(previous, kind)
  local part = following[previous]
  if not part or getmetatable(part).step > kind.step then
    return nil, previous
  elseif getmetatable(part) == kind then
    return part, previous
  end
  return find(part, kind)
end

---@type fun(conn: moongate.Connection, kind: moongate.PartKind): any
parts.get = find

--- Adds a part of a kind that the connection lacks. A closed connection does not keep it.
---@generic T: table
---@param conn moongate.Connection
---@param kind moongate.PartKind
---@param part T
---@return T
function parts.add(conn, kind, part)
  assert(kind.name, "a kind of part must come from parts.define, which says how it is saved")
  if connections.slot(conn) ~= 0 then
    local _, previous = find(conn, kind)
    local next_part = following[previous]
    following[previous] = setmetatable(part, kind)
    if next_part then -- Storing even a nil takes a place in the table, until that is rebuilt.
      following[part] = next_part
    end
  end
  return part
end

---@param conn moongate.Connection
---@param kind moongate.PartKind
function parts.remove(conn, kind)
  local part, previous = find(conn, kind)
  if part then
    local next_part = following[part]
    following[previous] = next_part
    if next_part then
      following[part] = nil
    end
  end
end

---@param conn moongate.Connection
---@param kind moongate.PartKind
function parts.remove_if_empty(conn, kind)
  local part = find(conn, kind)
  if part and next(part) == nil then
    parts.remove(conn, kind)
  end
end

--- The parts of one kind, over all connections.
---@param kind moongate.PartKind
---@return any[]
function parts.all(kind)
  local found = {}
  for _, part in pairs(following) do
    found[#found + 1] = getmetatable(part) == kind and part or nil
  end
  return found
end

---@param conn moongate.Connection
---@param event "admit"|"retire"|"stop"
function parts.notify(conn, event)
  local part = following[conn]
  while part do
    local react, next_part = getmetatable(part)[event], following[part] -- it may remove itself
    if react then
      react(part, conn)
    end
    part = next_part
  end
end

--- What the connection's parts keep through an upgrade, by their names. Nothing is changed.
---@param conn moongate.Connection
---@return table<string, any>
function parts.save(conn)
  local saved, part = {}, following[conn]
  while part do
    local kind = getmetatable(part)
    saved[kind.name] = kind.save(part, conn)
    part = following[part]
  end
  return saved
end

---@param conn moongate.Connection
---@param saved table<string, any>
function parts.restore(conn, saved)
  for name, part in pairs(saved) do
    local kind = kinds[name] or error(('this release has no part "%s"'):format(name), 0)
    if kind.restore then
      part = kind.restore(part, conn)
    end
    if part then
      parts.add(conn, kind, part)
    end
  end
end

local function drop() end

--- Removes and closes the parts up to a step. Each runs protected, since it may reach a script's
--- code. The first failure is returned as `pcall` does, and further ones are logged.
---@param conn moongate.Connection
---@param reason string
---@param last_step integer
---@return boolean ok
---@return any err
function parts.close(conn, reason, last_step)
  local all_ok, first_err = true, nil
  while following[conn] and getmetatable(following[conn]).step <= last_step do
    local part = following[conn]
    local kind = getmetatable(part)
    parts.remove(conn, kind)
    local ok, err = pcall(kind.close or drop, setmetatable(part, nil), conn, reason)
    if all_ok then
      all_ok, first_err = ok, err
    elseif not ok then
      log.failed_clean_up(err)
    end
  end
  return all_ok, first_err
end

return parts
