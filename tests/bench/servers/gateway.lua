-- What the benchmarks ask of Moongate. The other servers here answer the same types.
local gw = require "moongate"

local LOGIN, JOIN, DOWNLOAD, PUSH = 0x0100, 0x0104, 0x0115, 0x0200
local REPORT, DECODE, MIRROR, WAIT, PUBLISH = 0x0110, 0x0111, 0x0112, 0x0113, 0x0114

local device = gw.protocol {}

device.on[REPORT] = function(_, report)
  local sum, samples = report.hum + report.bat, report.samples
  for i = 1, #samples do
    sum = sum + samples[i]
  end
  return { ok = true, sum = sum }
end

device.on[DECODE] = function(_, body)
  return body ~= nil
end

device.on[MIRROR] = function(_, body)
  return body
end

device.on[WAIT] = function(_, ms)
  if ms > 0 then
    gw.sleep(ms / 1000)
  end
  return ms
end

device.on[PUBLISH] = function(conn, body)
  conn:publish("report", body)
  return true
end

device.on[DOWNLOAD] = function(conn)
  return conn:send_file(PUSH, "firmware.bin")
end

device.on[LOGIN] = function(conn, body)
  conn:login(body.id)
end

device.on[JOIN] = function(conn, body)
  conn:login(body.id)
  conn:join("all")
end

function device.commands.tell_all(_, args)
  gw.broadcast("all", PUSH, args)
end

function device.commands.relay(conn, args)
  return conn:request(PUSH, args)
end

return device
