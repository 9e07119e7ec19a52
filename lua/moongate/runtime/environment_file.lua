-- Reads the file `environment` beside the config. systemd reads the same file as the package's
-- service starts, so the quotes and backslashes are those of its `EnvironmentFile=`.
local sandbox = require "moongate.runtime.sandbox"

local environment_file = {}

--- Appends the text up to the closing quote, and returns the place after that.
---@param text string
---@param at integer The place of the opening quote.
---@param parts string[]
---@return integer
local function read_quoted(text, at, parts)
  local quote = text:sub(at, at)
  at = at + 1
  while at <= #text and text:sub(at, at) ~= quote do
    local escaped = quote == '"' and text:match('^\\(["\\`$\n])', at)
    parts[#parts + 1] = escaped == "\n" and "" or escaped or text:sub(at, at)
    at = at + (escaped and 2 or 1)
  end
  return at + 1
end

--- Appends the rest of the line without its last blanks, and returns the place of its end.
---@param text string
---@param at integer
---@param parts string[]
---@return integer
local function read_unquoted(text, at, parts)
  while not text:find("^[ \t]*\n", at) and at <= #text do
    local escaped = text:match("^\\(.)", at)
    parts[#parts + 1] = escaped == "\n" and "" or escaped or text:sub(at, at)
    at = at + (escaped and 2 or 1)
  end
  return at
end

---@param text string
---@return table<string, string>
function environment_file.parse(text)
  text = text:gsub("^\xef\xbb\xbf", ""):gsub("\r\n", "\n") .. "\n"
  local variables, at = {}, 1
  while at <= #text do
    -- `export` is what a shell's user types, and can mean nothing else.
    at = text:match("^[ \t]*export[ \t]+()[%a_]", at) or at
    local name, start = text:match("^[ \t]*([%a_][%w_]*)[ \t]*=[ \t]*()", at)
    if name then
      local parts = {}
      while text:find("^[\"']", start) do
        start = text:find("[^ \t]", read_quoted(text, start, parts)) or #text
      end
      at = read_unquoted(text, start, parts)
      variables[name] = table.concat(parts)
    end
    at = (text:find("\n", at, true) or #text) + 1
  end
  return variables
end

--- Makes the config's `os.getenv`. The file goes first, since the process still has the values that
--- the file had at the start. A file that only systemd can read is left to it.
---@param config_path string
---@return fun(name: string): string?
function environment_file.getenv(config_path)
  local folder = config_path:match("^.*/") or ""
  local variables = environment_file.parse(sandbox.read(folder .. "environment") or "")
  return function(name)
    return variables[name] or os.getenv(name)
  end
end

return environment_file
