-- Plays the steps of a capture to a script, as the devices did.
local encodings = require "moongate.bytes.encodings"
local show = require "moongate.test.show"

local DAY = 86400

--- A script that has not sent the request after waking this often is taken never to send it.
local WAKE_LIMIT = 200

---@class (private) moongate.test.Playback
---@field gateway moongate.test.Gateway
---@field world moongate.test.World
---@field output moongate.test.ReplayOutput
---@field script moongate.test.ScriptFacts
---@field usual_id string? The device of a capture that names none.
---@field unframed moongate.test.Device? The device of the last bytes, if they ended no frame.
---@field polls boolean? Whether the script's timers send requests, once that is known.

local playback = {}

---@param it moongate.test.Playback
---@param recorded moongate.test.Recorded
---@param id string? The device to log it in as.
---@return moongate.test.Device
local function connect(it, recorded, id)
  it.output.say("connect", show.text(recorded.peer or ""))
  if it.world.testbed:transport() ~= "websocket" then
    return it.gateway:connect { as = id, peer = recorded.peer }
  end
  local name = id or "device"
  it.world:ask("admit_upgrades", name)
  local device = it.gateway:connect { peer = recorded.peer,
    path = "/" .. name:gsub("%W", function(byte) return "%" .. encodings.hex.encode(byte) end),
    headers = { authorization = "Basic " .. encodings.base64.encode(name .. ":replay") },
    subprotocols = it.script.subprotocols[1] and it.script.subprotocols or nil }
  if id and not device.id and not device.closed then
    it.world:ask("login", { peer = device.peer, id = id })
  end
  return device
end

---@param it moongate.test.Playback
---@param device moongate.test.Device
local function hang_up(it, device)
  local frames, is_unframed = it.output.frames, it.unframed == device and not device.closed
  it.output.is_hanging_up = true
  device:close()
  it.output.is_hanging_up = false
  -- A close can still end a frame, and skipped bytes have a line of their own.
  if is_unframed and it.script.rules[1] and it.output.frames == frames
    and not it.output.has_skipped then
    it.output.say("  hint", "the last bytes gave no frame: are they cut short, is a rule wrong, "
      .. "or does `decode` drop them?")
  end
end

--- Lets time pass until the script awaits a reply: to that request, if one is given.
---@param it moongate.test.Playback
---@param device moongate.test.Device
---@param request string?
---@return boolean is_awaited
---@return boolean has_timers
local function await_request(it, device, request)
  local wakes, is_awaited, has_timers = 0, false, false
  it.world:run(DAY * 1000, function()
    local state = not device.closed and it.world:ask("polling", device.peer) or { sent = {} }
    for _, sent in ipairs(state.sent) do
      is_awaited = is_awaited or request == nil or sent == request
    end
    wakes, has_timers = wakes + 1, has_timers or state.has_timers
    return is_awaited or device.closed or not (state.has_timers or request) or wakes > WAKE_LIMIT
  end)
  return is_awaited, has_timers
end

--- A polled device speaks only when it is asked. Returns whether the script is now asking.
---@param it moongate.test.Playback
---@param device moongate.test.Device
---@return boolean
local function await_poll(it, device)
  if it.polls == false then
    return false
  end
  local is_awaited, has_timers = await_request(it, device)
  if has_timers then
    it.polls = is_awaited or it.polls or false
  end
  return is_awaited
end

--- An editor or a log changes line ends, so a line gets the one that its rule stops at.
---@param it moongate.test.Playback
---@param line string
---@return string
local function with_line_end(it, line)
  for _, rule in ipairs(it.script.rules) do
    if line:sub(1, #(rule.start or "")) == (rule.start or "") then
      return line .. (rule.stop or ""):match("[\r\n]*$")
    end
  end
  return line
end

---@param step moongate.test.Step
---@return string
local function place_of(step)
  return step.line and "line " .. step.line or "read"
end

---@param it moongate.test.Playback
---@param device moongate.test.Device
---@param step moongate.test.Step
local function send(it, device, step)
  if device.closed then
    return it.output.warn(place_of(step), "is not read, since the connection is closed")
  end
  local bytes = step.is_line and with_line_end(it, step.bytes) or step.bytes --[[@as string]]
  it.output.say(place_of(step), step.is_line and show.text(bytes) or show.hex(bytes))
  local frames = it.output.frames
  device:send(bytes, { text = step.is_text or step.is_text == nil and it.script.takes_text })
  it.unframed = it.output.frames == frames and device or nil
  if it.unframed and it.world.testbed:transport() ~= "tcp" then
    it.output.has_skipped = true -- a whole message was lost
  end
  device:read()
  it.world.events, it.world.logs = {}, {}
end

--- Plays hex, text, a trace or error events, with their pauses.
---@param it moongate.test.Playback
---@param steps moongate.test.Step[]
local function play_in_order(it, steps)
  local devices, order, last_time = {}, {}, nil
  for _, step in ipairs(steps) do
    local recorded = step.connection
    local is_asked = step.bytes and devices[recorded] and await_poll(it, devices[recorded])
    if step.time and last_time and step.time > last_time and not is_asked and not it.polls then
      it.gateway:advance(math.min(step.time - last_time, DAY))
    end
    last_time = step.time or last_time
    if step.bytes and not devices[recorded] then
      devices[recorded] = connect(it, recorded, recorded.device or it.usual_id)
      order[#order + 1] = devices[recorded]
      await_poll(it, devices[recorded])
    end
    if step.gap then
      it.output.warn(place_of(step), "the trace lost records here")
    elseif step.bytes then
      send(it, devices[recorded], step)
    elseif devices[recorded] then
      hang_up(it, devices[recorded])
    end
  end
  for _, device in ipairs(order) do
    if it.polls == nil then
      await_poll(it, device) -- a capture of only the login still shows the first poll
    end
    hang_up(it, device)
  end
end

--- Sends a whole frame. Some rules end a frame only when nothing follows it.
---@param it moongate.test.Playback
---@param device moongate.test.Device
---@param step moongate.test.Step
local function send_kept(it, device, step)
  local before = it.output.frames
  send(it, device, step)
  if it.output.frames == before then
    it.gateway:advance(0.001)
  end
end

--- Connects as a kept connection was before `step`. Its login is played again if that is known.
---@param it moongate.test.Playback
---@param step moongate.test.Step
---@return moongate.test.Device
local function resume(it, step)
  local recorded = step.connection
  local device = connect(it, recorded, not recorded.login[1] and recorded.device or nil)
  it.output.is_muted = true
  for _, bytes in ipairs(not step.is_login and recorded.login or {}) do
    send_kept(it, device, { connection = recorded, line = step.line, bytes = bytes })
  end
  it.output.is_muted = false
  return device
end

--- Lets handlers that sleep end, so that no frame is handled at a later frame's time.
---@param it moongate.test.Playback
---@param device moongate.test.Device
local function finish_handlers(it, device)
  it.world:run(DAY * 1000, function()
    local state = it.world:ask("polling", device.peer)
    return not state.has_waiting or state.has_timers or state.sent[1]
  end)
end

--- Plays one connection's kept frames, each with the wall clock at its time.
---@param it moongate.test.Playback
---@param steps moongate.test.Step[]
local function play_kept(it, steps)
  local device
  for _, step in ipairs(steps) do
    if not device or device.closed then
      it.world:set_time(step.time)
      device = resume(it, step)
    end
    finish_handlers(it, device)
    if step.request and not await_request(it, device, step.request) then
      it.output.warn(place_of(step), "is left out, since the script does not send its request")
    else
      it.world:set_time(step.time)
      send_kept(it, device, step)
    end
  end
  hang_up(it, device)
end

--- Kept frames are played one connection at a time, since a whole fleet's may be in them.
---@param it moongate.test.Playback
---@param steps moongate.test.Step[]
function playback.play(it, steps)
  local others, connections, by_recorded = {}, {}, {}
  for _, step in ipairs(steps) do
    local recorded = step.connection
    if recorded.login and not by_recorded[recorded] then
      by_recorded[recorded] = {}
      table.insert(connections, by_recorded[recorded])
    end
    table.insert(by_recorded[recorded] or others, step)
  end
  play_in_order(it, others)
  for _, kept in ipairs(connections) do
    play_kept(it, kept)
  end
end

return playback
