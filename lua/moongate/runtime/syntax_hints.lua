-- Lua's syntax errors name a symbol, which tells little to someone who is used to another language.
local syntax_hints = {}

--- Each row has a pattern for Lua's message, one for the line that it blames, and the advice.
local HINTS = {
  { "", "\226\128[\152\153\156\157]", "the line has curly quotes; write straight ones" },
  { "near '[#/]'$", "", "a comment starts with --" },
  { "near '!'$", "", 'write "~=" and "not" in place of "!=" and "!"' },
  { "near '[&|]'$", "", 'write "and" and "or" in place of "&&" and "||"' },
  { "near '[-+*]'$", "[-+*]=", 'write "n = n + 1" in place of "n += 1"' },
  { "", '^[%s{]*"?[%w_]+"?:%s', 'the file is Lua, so write "key = value"' },
  { "'<name>' expected near", "[%w_]:%s", 'write "key = value", without a colon' },
  { "'then' expected near '='$", "", 'compare with "=="' },
  { "'}' expected.* near '[%a_][%w_]*'$", "", "a comma may be missing before that" },
}

--- Returns the message of a syntax error, with advice if the mistake is a common one.
---@param message string
---@param source string
---@return string
function syntax_hints.add(message, source)
  local next_line, line = source:gmatch("([^\n]*)\n?"), nil
  for _ = 1, tonumber(message:match(":(%d+): ")) or 0 do
    line = next_line()
  end
  for _, hint in ipairs(HINTS) do
    if message:find(hint[1]) and (line or ""):find(hint[2]) then
      return ("%s (%s)"):format(message, hint[3])
    end
  end
  return message
end

return syntax_hints
