-- `require "moongate"`: what scripts call `gw`.
local authentication = require "moongate.api.authentication"
local calendar = require "moongate.bytes.calendar"
local checksum = require "moongate.bytes.checksum"
local codec = require "moongate.runtime.codec"
local commands = require "moongate.api.commands"
local counters = require "moongate.api.counters"
local crypto = require "moongate.bytes.crypto"
local encodings = require "moongate.bytes.encodings"
local errors = require "moongate.runtime.errors"
local events = require "moongate.api.events"
local fields = require "moongate.bytes.fields"
local file = require "moongate.api.file"
local groups = require "moongate.api.groups"
local http = require "moongate.api.http"
local library = require "moongate.api.library"
local log = require "moongate.api.log"
local numbers = require "moongate.api.numbers"
local packing = require "moongate.bytes.packing"
local parts = require "moongate.bytes.parts"
local protocol = require "moongate.api.protocol"
local reader = require "moongate.bytes.reader"
local redis = require "moongate.api.redis"
local scheduler = require "moongate.runtime.scheduler"
local shared = require "moongate.api.shared"
local values = require "moongate.api.values"

---@class moongate
---@field settings table The listener's `settings`.
---@field declare_settings fun(names: string[]) Names its settings, so that any other is refused.
---@field transport "tcp"|"udp"|"websocket" The listener's, so that a script can pick its rules.
---@field extend fun(name: string, settings: table?): moongate.Protocol Loads a shipped script.
---@field null lightuserdata nil inside an array or a map. It is true in a condition.
---@field gbk moongate.Charset The character set of Chinese devices.
---@field log moongate.Log `gw.log(...)` and `print` are `gw.log.info`.
local gw = {
  protocol = protocol.new,
  authenticate = authentication.authenticate,
  command = commands.give,
  counter = counters.get,
  broadcast = groups.broadcast,
  store_state = events.store_state,
  file = file.read,
  http = http,
  redis = redis.new,
  shared = shared,
  numbers = numbers,
  null = values.null,
  array = values.array,
  map = values.map,
  bin = values.bin,
  ext = values.ext,
  msgpack = codec.msgpack,
  json = codec.json,
  reader = reader.new,
  fields = fields.new,
  pack = packing.pack,
  unpack = packing.unpack,
  hex = encodings.hex,
  base64 = encodings.base64,
  gbk = encodings.gbk,
  charset = encodings.charset,
  crc = checksum.crc,
  digest = crypto.digest,
  hmac = crypto.hmac,
  aes = crypto.aes,
  same_secret = crypto.same_secret,
  random_bytes = crypto.random_bytes,
  time = calendar,
  join_parts = parts.join,
  lib = library,
  log = log,
}

--- Ends the handler with an error response. It is an answer, not a fault, and has no traceback.
---@param code string
---@param message string? The code, by default.
function gw.fail(code, message)
  if type(code) ~= "string" or code == "" then
    error("gw.fail takes a code, which is a string", 2)
  end
  error(errors.refusal(code, message == nil and code or values.text(message)))
end

--- Waits. Other connections go on meanwhile, and this one's later frames keep their turn.
---@async
---@param seconds number
function gw.sleep(seconds)
  if type(seconds) ~= "number" or seconds < 0 or seconds ~= seconds then
    error("gw.sleep takes a number of seconds", 2)
  end
  scheduler.check_can_wait("gw.sleep")
  scheduler.wait(scheduler.after(seconds))
end

return gw
