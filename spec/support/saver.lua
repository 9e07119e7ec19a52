-- The first frame logs in, and the others pass their bodies to `conn:save` and `conn:load`.
local gw = require "moongate"

local p = gw.protocol { login = { 0x101, 0x105 } }

p.on[0x101] = function(conn, id)
  conn:login(id)
end

p.on[0x102] = function(conn, call)
  gw.sleep(call.delay or 0)
  local ok, err = pcall(conn.save, conn, call.changes, call.options)
  gw.shared.set("outcome", ok and "saved" or err.code or err)
  return gw.shared.get("outcome")
end

p.on[0x103] = function(conn, prefix)
  return gw.map((conn:load(prefix)))
end

p.on[0x104] = function()
  return gw.shared.get("outcome")
end

p.on[0x105] = function(conn, id)
  conn:close()
  gw.sleep(1)
  conn:login(id)
  p.on[0x102](conn, { changes = { k = 1 } })
end

return p
