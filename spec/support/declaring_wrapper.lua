-- Has one setting of its own, beside those of the shipped script.
local gw = require "moongate"

gw.declare_settings { "site" }

return gw.extend("gt06")
