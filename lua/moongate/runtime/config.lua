-- Runs a config file and collects its calls, which core/config then checks.
local codec = require "moongate.runtime.codec"
local environment_file = require "moongate.runtime.environment_file"
local errors = require "moongate.runtime.errors"
local sandbox = require "moongate.runtime.sandbox"
local values = require "moongate.api.values"

local config = {}

---@alias moongate.ConfigCall [string, integer, table?, string?] Kind, line, values and name.

---@return integer
local function calling_line()
  local frame = debug.getinfo(3, "l")
  return frame and math.max(frame.currentline, 1) or 1
end

---@param calls moongate.ConfigCall[]
---@param kind string
---@param named boolean
---@return function
local function block_function(calls, kind, named)
  local usage = (named and 'this block needs a name and a table: write %s "NAME" { ... }'
    or "this block takes only a table: write %s { ... }"):format(kind)

  return function(argument)
    local name = named and argument or nil
    if type(argument) ~= (named and "string" or "table") then
      error(usage, 2)
    elseif name and not name:find("^[%w_.-]+$") then
      error(('%s "%s": a name has only letters, digits, "_", "-" and "."'):format(kind, name), 2)
    end
    for _, call in ipairs(calls) do
      if call[1] == kind and call[4] == name then
        local title = name and ('%s "%s"'):format(kind, name) or kind
        error(("%s is already on line %d"):format(title, call[2]), 2)
      end
    end
    local call = { kind, calling_line(), not named and argument, name }
    calls[#calls + 1] = call
    return named and function(block)
      call[3] = type(block) == "table" and block or error(usage, 2)
    end or nil
  end
end

---@param path string
---@param kinds table<string, boolean> Whether each kind of block has a name.
---@return string source
---@return moongate.ConfigCall[] calls
function config.read(path, kinds)
  local source, err = sandbox.read(path)
  if not source then
    error("cannot read the config " .. err, 0)
  end
  local calls, names = {}, values.sorted_keys(kinds)
  local environment, globals = sandbox.environment()
  globals.os.getenv = environment_file.getenv(path)
  for kind, named in pairs(kinds) do
    globals[kind] = block_function(calls, kind, named)
  end

  setmetatable(globals, {
    __index = function(_, name)
      local hint = errors.hint(name, names)
      error(('unknown name "%s"%s'):format(name, hint ~= "" and hint
        or "; text needs straight quotes, and the blocks are " .. table.concat(names, ", ")), 2)
    end,
  })
  local meta = getmetatable(environment)
  local refuse_global = meta.__newindex
  function meta.__newindex(_, name)
    if kinds[name] ~= nil then
      error(('%s is a call: leave out the "="'):format(name), 2)
    end
    return refuse_global(environment, name)
  end

  sandbox.run(sandbox.compile_file(path, source, environment), path, source)
  for _, call in ipairs(calls) do
    if not call[3] then
      error(('%s:%d: %s "%s" has no { ... }'):format(path, call[2], call[1], call[4]), 0)
    end
  end
  return source, calls
end

---@param value table
---@return string
function config.pack(value)
  local ok, result = pcall(codec.msgpack.encode, value)
  return ok and result or error((result --[[@as moongate.Error]]).message, 0)
end

return config
