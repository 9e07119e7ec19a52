-- An MQTT device, of which a message that says "slow" takes five seconds to handle.
local gw = require "moongate"

local device = gw.protocol { frame = "mqtt" }

function device.on.connect(conn, connect)
  conn:login(connect.client_id)
end

function device.on.publish(conn, message)
  gw.sleep(message.payload == "slow" and 5 or 0)
  conn:publish(message.topic, true)
end

return device
