-- Refuses a setting that no script has declared with `gw.declare_settings`, since it is a typo.
local errors = require "moongate.runtime.errors"
local values = require "moongate.api.values"

local settings = {}

--- What one script has declared while it loaded.
---@class moongate.DeclaredSettings
---@field script string Its name, for messages.
---@field names table<string, true> These include the names of any script that it extends.
---@field is_complete boolean It has declared its own, so it has no others.

--- Returns the script's `gw.declare_settings`.
---@param declared moongate.DeclaredSettings
---@return fun(names: string[])
function settings.declarer(declared)
  return function(names)
    local rule = 'gw.declare_settings takes a list of names, such as { "zone" }'
    for place, name in pairs(type(names) == "table" and names or error(rule, 2)) do
      if type(place) ~= "number" or type(name) ~= "string" then
        error(rule, 2)
      end
      declared.names[name] = true
    end
    declared.is_complete = true
  end
end

--- Names a setting that none of these scripts has. A script that declares nothing may have any.
---@param given table
---@param scripts moongate.DeclaredSettings[]
---@return string?
function settings.check(given, scripts)
  local known, titles = {}, {}
  for i, declared in ipairs(scripts) do
    if not declared.is_complete then
      return nil
    end
    titles[i] = declared.script
    values.merge(known, declared.names)
  end
  for key in pairs(given) do
    if not known[key] then
      local keys = values.sorted_keys(known)
      local hint = errors.hint(key, keys)
      return ('unknown setting "%s" for %s%s'):format(key, table.concat(titles, ", "),
        hint ~= "" and hint or "; there are " .. (keys[1] and table.concat(keys, ", ") or "none"))
    end
  end
end

return settings
