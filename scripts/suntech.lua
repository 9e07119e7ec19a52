-- Suntech trackers. They speak one of two protocols, each as lines that end with CR or in binary.
--
--   ST300STT;id;...   classic: the family, then the type        | 02 | length 2 | ... | 03 |  "ZIP"
--   STT;id;mask;...   universal                                 | 81 or 82 | length 2 | ...
local gw = require "moongate"
local reports = require "suntech.reports"
local lib = gw.lib

local BINARY = { zip = reports.zip, STT = reports.binary, ALT = reports.binary }
local IS_UDP = gw.transport == "udp"

--- A line of a rarer type is known by its form alone.
---@param bytes string
---@return integer|false|nil
local function other_line_size(bytes)
  if bytes:find("^%u?%u?%u?%u?;?$") then
    return nil
  end
  return bytes:find("^%u%u%u%u?;%d") ~= nil and bytes:find("\r", 1, true)
end

--- A classic UEX carries data from the serial port, which can hold a CR. Its size follows the volts
--- and the inputs. Unless its sum follows the data, the frame is left to the rule for lines.
---@param bytes string
---@return integer|false|nil
local function serial_data_size(bytes)
  local first_end = bytes:find("\r", 1, true)
  local size, at = bytes:sub(1, math.min(first_end or 0, 200)):match("%.%d+;[01]+;(%d%d?%d?);()")
  if not size then
    return first_end and false
  elseif #bytes >= at + size + 2 then
    local sum = gw.crc("sum8", bytes:sub(at, at + size - 1))
    return lib.digits(bytes, at + size + 1, at + size + 2, 16) == sum
      and bytes:find("\r", at + size, true)
  end
end

local RULES = {
  { name = "zip", start = "\2\0", length = { type = "u8", adjust = 1 }, stop = "\3" },
  { name = "STT", start = "\x81", length = { type = "u16be" }, max = 1024 },
  { name = "ALT", start = "\x82", length = { type = "u16be" }, max = 1024 },
  { start = "\n", drop = true },
}
-- Each rule for a line is named by its start marker, so that `decode` can put that back.
for start in ("ST300UEX; ST600UEX;"):gmatch("%S+") do
  table.insert(RULES, { name = start, start = start, size = serial_data_size, stop = "\r",
    max = 4096 })
end
for start in ("ST SA AL BLE; UEX; RES; CMD;"):gmatch("%S+") do
  table.insert(RULES, { name = start, start = start, stop = "\r", max = 4096 })
end
table.insert(RULES, { size = other_line_size, stop = "\r", max = 4096 })
local tracker = lib.tracker(RULES)

function tracker.recognize(text, rule)
  if BINARY[rule] then
    return #text >= 16 and lib.digits(gw.hex.encode(text), 5, 13) ~= nil
  end
  return ((rule or "") .. text):find("^%w+;%a*;?%d%d%d%d") ~= nil
end

function tracker.decode(r, conn, rule)
  if BINARY[rule] then
    local id = r:left() >= 7 and r:skip(2):hex(5):sub(1, rule == "zip" and 9 or 10)
    conn.state.family = rule == "zip" and "ST300" or ""
    return id and rule or nil,
      { id = id, type = rule, text = r:frame(), body = r, read = BINARY[rule] }
  end
  local text = (rule or "") .. r:rest()
  if rule == "RES;" and text:find("^RES;A?STT;") then
    text = text:sub(5) -- the answer to `locate` is a whole report
  end
  local f = gw.fields(text, ";")
  local head, has_word = f:text(1), not f:digits(2) -- as in "ST910;Alert;id" and "ST300CMD;Res;id"
  local kind, id = has_word and f:text(2) or head:sub(-3), has_word and 3 or 2
  if not f:digits(id) then
    return "other", { type = "other", text = text, read = reports.classic, fields = f }
  end
  local message = { id = f:text(id), type = kind, text = text, fields = f,
    read = #head <= 4 and reports.universal or reports.classic }
  if kind == "Res" or kind == "RES" then
    return "reply", message,
      lib.reply_key(conn, message.id, has_word and f:text(5) or f:join(3, 4) or "")
  end
  conn.state.family = has_word and head or head:sub(1, -4)
  return kind, message
end

--- The line of a command for the tracker's own protocol.
---@param conn moongate.Connection
---@param id string
---@param name string The command in the classic protocol.
---@param code string The same in the universal one.
---@return string content What follows the start marker.
---@return { rule: string } options
---@return string name What the reply repeats.
local function command(conn, id, name, code)
  local family = conn.state.family or ""
  if not family:find("^S[TA]%w*$") then
    return id .. ";" .. code, { rule = "CMD;" }, code
  end
  return family:sub(3) .. "CMD;" .. id .. ";02;" .. name, { rule = family:sub(1, 2) }, name
end

--- A heartbeat needs no answer.
function tracker.on.ALV() end

function tracker.on.reply(_, message)
  message.device:publish("reply", { text = message.text })
end

--- What acknowledges a classic report over UDP, which does not say whether its tracker waits for
--- that. The answers of the ST900 family and of the universal protocol are not known.
---@param message moongate.TrackerMessage
---@return string?
local function acknowledgement(message)
  if message.read == reports.zip then
    return "\x15" .. message.text:sub(3, 7)
  end
  local family = message.read == reports.classic and message.text:match("^(S[TA]%d+)%u+;%d")
  return family and family .. "ACK;" .. message.id .. "\r" or nil
end

function tracker.on_unknown(conn, kind, message)
  local answer = IS_UDP and acknowledgement(message)
  if not (answer and lib.is_repeat(conn, message.text)) then
    lib.publish_report(message, message.read)
  end
  if answer then
    conn:write(answer)
  end
  if kind == "EMG" and message.text:sub(1, 1) == "S" then
    local line, options = command(conn, message.id, "AckEmerg", "")
    conn:send(line, options) -- or it repeats the alarm
  end
end

tracker.arguments.text = { text = "string" }
function tracker.commands.text(conn, args)
  return { sent = conn:write(lib.check_text(args.text, "") .. "\r") }
end

tracker.arguments.locate = {}
function tracker.commands.locate(conn, _, device)
  local line, options = command(conn, (device or conn).id, "StatusReq", "03;01")
  return { sent = conn:send(line, options) }
end

tracker.arguments.reboot = {}
function tracker.commands.reboot(conn, _, device)
  local line, options = command(conn, (device or conn).id, "Reboot", "03;03")
  return { sent = conn:send(line, options) }
end

tracker.arguments.cut_fuel = { cut = "boolean" }
function tracker.commands.cut_fuel(conn, args, device)
  local id = (device or conn).id --[[@as string]]
  local line, options, name = command(conn, id,
    args.cut and "Enable1" or "Disable1", args.cut and "04;01" or "04;02")
  return { text = conn:request(line, lib.reply_key(conn, id, name), options).text }
end

return tracker
