-- What tests/spec_runner.c runs. Returns whether all went well.
local limited = ...
package.loaded["spec.support.limited"] = limited

-- busted would end the process, and the state must be closed for the leak check.
local EXIT, status = {}, 0
require("busted.compatibility").exit = function(code)
  status = code
  error(EXIT)
end

-- Insulation would load a second runtime into this state for each file.
_G.arg = {
  [0] = "spec-runner",
  "--no-auto-insulate",
  "--output=spec/support/report.lua",
  select(2, ...),
}
local ok, err = pcall(function()
  require "busted.runner" { standalone = false }
end)
if not ok and err ~= EXIT then
  error(err, 0)
end
return status == 0
