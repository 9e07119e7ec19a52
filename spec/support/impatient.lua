-- A script with a mistake that only some cuts show: `decode` relies on the handlers before it.
local gw = require "moongate"

local lines = gw.protocol { frame = { stop = "\n" } }

function lines.decode(r, conn)
  return "line", { text = r:rest(), before = conn.state.last }
end

function lines.on.line(conn, line)
  conn:publish("line", line)
  conn.state.last = line.text
end

return lines
