-- Broadcast groups. Their members are kept by the reactors, which get each frame once.
local codec = require "moongate.codec"
local commands = require "moongate.commands"
local ffi = require "ffi"
local link = require "moongate.link"
local native = require "moongate.native"
local protocol = require "moongate.protocol"
local scheduler = require "moongate.scheduler"

local C, script = native.C, native.script

local NAME_LIMIT = 256

local groups = { NAME_RULE = "a group's name is a string of 1 to 256 bytes" }

local size = ffi.new("size_t[1]")

---@param name any
---@return boolean
function groups.is_name(name)
  return type(name) == "string" and #name > 0 and #name <= NAME_LIMIT
end

---@param conn moongate.Connection
---@param name string
---@param joins boolean
function groups.set(conn, name, joins)
  C.script_join(script, link.slot(conn), name, #name, joins)
end

--- Sends a notification to every connection in a group, on all listeners. Does not wait.
---@param name string
---@param frame_type integer
---@param body any
function groups.broadcast(name, frame_type, body)
  if not groups.is_name(name) then
    error("gw.broadcast: " .. groups.NAME_RULE, 2)
  elseif not protocol.is_type(frame_type) then
    error("gw.broadcast: " .. protocol.TYPE_RULE, 2)
  elseif not scheduler.in_job() then
    error("gw.broadcast needs a handler, hook, command or timer to run in", 2)
  end
  codec.pack(body)
  commands.before_write()
  local frame = C.script_notification(script, frame_type, body ~= nil, size)
  C.script_broadcast(script, name, #name, frame, size[0])
end

return groups
