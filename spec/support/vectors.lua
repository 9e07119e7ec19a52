-- Other people's frames, from the folder that MOONGATE_VECTORS names.
local test = require "moongate.test"

--- Declares a test that sends each frame of a file through a script, whole and at every cut, on a
--- connection that is logged in. `check` gets the frame and what came of it.
return function(it, pending, name, check)
  local title, folder = "takes every public frame at every cut", os.getenv("MOONGATE_VECTORS")
  if not folder then
    return pending(title .. ": needs MOONGATE_VECTORS")
  end
  it(title, function()
    local gateway, count = test.load(("scripts/%s.lua"):format(name)), 0
    for line in io.lines(("%s/%s.hex"):format(folder, name)) do
      local frame = test.hex(line)
      local ok, err = pcall(function()
        local outcome = gateway:every_cut(frame, { as = "public" })
        assert(outcome.closed == "peer_closed", outcome.closed)
        check(frame, outcome)
      end)
      count = count + 1
      assert(ok, ("%s.hex:%d: %s"):format(name, count, err))
    end
    assert(count > 0, "the file has no frames")
  end)
end
