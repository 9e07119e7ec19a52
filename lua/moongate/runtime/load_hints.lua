-- Advice for an error in loading a file, since Lua's own message tells a newcomer little.
local values = require "moongate.api.values"

local load_hints = {}

--- Each row has a pattern for Lua's message, one for the line that it blames, and the advice.
local HINTS = {
  { "near", "\226\128[\152\153\156\157]", "the line has curly quotes; write straight ones" },
  { "near '[#/]'$", "", "a comment starts with --" },
  { "near '!'$", "", 'write "~=" and "not" in place of "!=" and "!"' },
  { "near '[&|]'$", "", 'write "and" and "or" in place of "&&" and "||"' },
  { "near '[-+*]'$", "[-+*]=", 'write "n = n + 1" in place of "n += 1"' },
  { "near", '^[%s{]*"?[%w_]+"?:%s', 'the file is Lua, so write "key = value"' },
  { "'<name>' expected near", "[%w_]:%s", 'write "key = value", without a colon' },
  { "'then' expected near '='$", "", 'compare with "=="' },
  { "'}' expected.* near '[%a_][%w_]*'$", "", "a comma may be missing before that" },
  { "global 'gw' %(a nil value%)$", "", 'add: local gw = require "moongate"' },
  { "table index is nil$", "", "a name in square brackets has no value" },
  { "concatenate a nil value$", "os%.getenv", "the variable that os.getenv reads is not set" },
}

--- Returns the message, with advice if the mistake is a common one.
---@param message string
---@param source string
---@return string
function load_hints.add(message, source)
  local line = values.line_of(source, tonumber(message:match(":(%d+): ")) or 0)
  for _, hint in ipairs(HINTS) do
    if message:find(hint[1]) and line:find(hint[2]) then
      return ("%s (%s)"):format(message, hint[3])
    end
  end
  return message
end

return load_hints
