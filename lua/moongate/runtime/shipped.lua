-- The shipped scripts and their modules, which are built into the binary.
local core = require "moongate.core"
local errors = require "moongate.runtime.errors"
local values = require "moongate.api.values"

--- Their paths start with this. core/config/options.c gives a bare name such a path.
local FOLDER = "<shipped>/"

local POLLING = "units id registration heartbeat interval timeout quiet gap"

--- The settings of each script that has any.
local SETTINGS = {
  dlt645 = POLLING .. " password operator zone",
  gps103 = "zone",
  gt06 = "zone",
  jt808 = "zone",
  modbus_dtu = POLLING,
  modbus_tcp = POLLING,
  mqtt = "json session_expiry",
  ocpp = "id_tags accept_any_tag backend security_profile identity_only versions default_version "
    .. "heartbeat timeout",
  queclink = "password",
}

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

--- Names a setting that none of these scripts has. A script of the user's own may have any.
---@param paths string[]
---@param settings table
---@return string?
function shipped.check_settings(paths, settings)
  local known, names = {}, {}
  for i, path in ipairs(paths) do
    names[i] = shipped.name_of(path)
    if not names[i] then
      return nil
    end
    for key in (SETTINGS[names[i]] or ""):gmatch("%S+") do
      known[key] = true
    end
  end
  for key in pairs(settings) do
    if not known[key] then
      local keys = values.sorted_keys(known)
      local hint = errors.hint(key, keys)
      return ('unknown setting "%s" for %s%s'):format(key, table.concat(names, ", "),
        hint ~= "" and hint or "; there are " .. (keys[1] and table.concat(keys, ", ") or "none"))
    end
  end
end

return shipped
