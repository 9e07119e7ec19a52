-- A script that runs the Lua it is sent, as a chunk named "t" that gets `gw` and `conn`.
local gw = require "moongate"

local evaluator = gw.protocol {}

local function evaluate(conn, source)
  return (assert(load(source, "=t"))(gw, conn))
end

evaluator.on[0x0100] = evaluate
evaluator.commands.evaluate = evaluate

function evaluator.timers.tick(conn)
  conn:publish("tick", os.time())
end

return evaluator
