-- The shipped scripts and their modules, which are built into the binary.
local core = require "moongate.core"
local errors = require "moongate.runtime.errors"

--- Their paths start with this. core/config/options.c gives a bare name such a path.
local FOLDER = "<shipped>/"

local shipped = {}

---@param name string A script's name, or a module's.
---@return moongate.Source?
function shipped.find(name)
  local file = name:gsub("%.", "/")
  local text = core.shipped_script(file)
  return text and { path = FOLDER .. file .. ".lua", text = text }
end

--- The name of the shipped script that has this path, if any has.
---@param path string
---@return string?
function shipped.name_of(path)
  return path:match("^" .. FOLDER .. "(.*)%.lua$")
end

--- Whether a file is a shipped script, unchanged.
---@param source moongate.Source
---@return boolean
function shipped.is_copy(source)
  local name = not shipped.name_of(source.path) and source.path:match("([%w_]+)%.lua$")
  return name and core.shipped_script(name) == source.text or false
end

---@return string[]
function shipped.names()
  local names = {}
  for _, path in ipairs(core.embedded_paths()) do
    names[#names + 1] = path:match("^scripts/([^/]*)%.lua$")
  end
  return names
end

---@param name string
---@return string
function shipped.complain(name)
  local hint = errors.hint(name, shipped.names())
  return ('no shipped script is named "%s"%s'):format(name,
    hint ~= "" and hint or "; they are " .. table.concat(shipped.names(), ", "))
end

return shipped
