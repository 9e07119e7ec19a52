-- `moongate replay`
local capture = require "moongate.test.capture"
local errors = require "moongate.runtime.errors"
local gateways = require "moongate.test.gateway"
local playback = require "moongate.test.playback"
local profile = require "moongate.test.profile"
local replay_output = require "moongate.test.replay_output"
local sandbox = require "moongate.runtime.sandbox"
local show = require "moongate.test.show"
local values = require "moongate.api.values"

local USAGE = [[
Usage: moongate replay SCRIPT FILE [OPTION]...

Feeds a device's bytes to the script, and prints frames, answers and events. Any id may log in, and
nothing is stored or sent. SCRIPT is a path, or the name of a shipped script. FILE holds hex, text,
a saved trace, kept frames, or `error` events; - is standard input.

  --json            Print only the events, as a line of JSON each
  --profile         Print only which lines take the time, and which are not compiled
  --device ID       The bytes are from after this device's login
  --settings TABLE  The script's gw.settings, as in the config: '{ zone = "UTC" }'
  --transport NAME  tcp, udp or websocket; by default the one on which the bytes make frames
  --text            Each line is what the device sent, even if it looks like hex

The exit status is 1 if the script raised an error.
]]

local TAKES_VALUE = { device = true, settings = true, transport = true, json = false, text = false,
  profile = false }

--- A trial plays this many steps, to see whether the script finds a frame.
local TRIAL_STEPS = 20

---@alias moongate.test.ReplayArguments table<string|integer, any> The operands and the options.

local replay = {}

---@param text string?
---@return any
local function read_settings(text)
  local chunk, cause = sandbox.compile("return " .. (text or "{}"), "=--settings",
    (sandbox.environment()))
  if not chunk then
    error(cause .. "; write a Lua table, as in the config", 0)
  end
  return sandbox.run(chunk, "--settings")
end

--- No silence ends a replay, since a capture may lack the keepalives that filled it. A kept frame
--- is whole, so a rule need not wait long to see that nothing follows it.
---@param given moongate.test.ReplayArguments
---@param transport string
---@param style "text"|"json"|"silent"
---@return moongate.test.Playback?
---@return string? cause
local function open(given, transport, style)
  local listener = { transport = transport, idle_timeout = 0, all_idle_timeout = 0,
    partial_timeout = given.is_kept and 0.001 or nil }
  local gateway, world =
    gateways.open(given[1], { settings = read_settings(given.settings), listener = listener })
  if not gateway then
    return nil, world --[[@as string]]
  end
  ---@cast world moongate.test.World
  return { gateway = gateway, world = world, usual_id = given.device,
    script = world:ask("describe_script"), output = replay_output.attach(world, style) }
end

--- The transports that the script loads on, the likeliest first.
---@param given moongate.test.ReplayArguments
---@param named string?
---@return string[]
local function usable_transports(given, named)
  local usable, first_cause = {}, nil
  for _, transport in ipairs(named and { named } or { "tcp", "udp", "websocket" }) do
    local it, cause = open(given, transport, "silent")
    first_cause = first_cause or cause
    if it then
      local is_likeliest = usable[1] ~= "tcp" and transport == "websocket"
        and (it.script.takes_text or it.script.subprotocols[1])
      table.insert(usable, is_likeliest and 1 or #usable + 1, transport)
      it.gateway:close()
    end
  end
  return usable[1] and usable or error(first_cause, 0)
end

--- The first transport on which the script finds frames and no noise, or else frames at all.
---@param given moongate.test.ReplayArguments
---@param transports string[]
---@param steps moongate.test.Step[]
---@return string?
local function find_transport(given, transports, steps)
  local noisy
  for _, transport in ipairs(transports) do
    local it = assert(open(given, transport, "silent"))
    playback.play(it, { unpack(steps, 1, math.min(#steps, TRIAL_STEPS)) })
    it.gateway:close()
    if it.output.frames > 0 and not it.output.has_skipped then
      return transport
    end
    noisy = noisy or it.output.frames > 0 and transport or nil
  end
  return noisy
end

---@param path string
---@param text string
---@return moongate.test.Step[]?
---@return string? cause
local function read_capture(path, text)
  local steps, cause, line = capture.read(text)
  if not steps then
    return nil, ("%s:%d: %s"):format(path, line, show.text(cause or ""))
  end
  for _, step in ipairs(steps) do
    if step.bytes then
      return steps
    end
  end
  return nil, path .. ": it has no hex, no `read` of a trace, no kept frame and no `error` event"
end

--- A file that is no capture is taken as text, if the script finds a frame in it. Hex with a typing
--- error is not, since a protocol of lines would find frames in that too.
---@param given moongate.test.ReplayArguments
---@return moongate.test.Step[]
---@return string transport
local function plan(given)
  local text, unreadable = sandbox.read(given[2] == "-" and "/dev/stdin" or given[2])
  local steps, cause = read_capture(given[2], text or error("cannot read " .. unreadable, 0))
  ---@cast text string
  local recorded = steps and not given.text and steps[1].connection.transport or nil
  given.is_kept = recorded ~= nil
  local transports = usable_transports(given, given.transport or recorded)
  if steps and not given.text then
    return steps, transports[2] and find_transport(given, transports, steps) or transports[1]
  end
  local lines, is_nearly_hex = capture.read_text(text), #text:gsub("[%x%sx]", "") < #text / 20
  local transport = (given.text or not is_nearly_hex) and find_transport(given, transports, lines)
  return lines, transport or given.text and transports[1] or error(cause, 0)
end

---@param arguments string[]
---@return moongate.test.ReplayArguments?
---@return string? mistake
local function parse(arguments)
  local given = {}
  while arguments[1] do
    local word = table.remove(arguments, 1)
    local name, value = word:match("^%-%-(%l+)=(.*)")
    name = name or word:match("^%-%-?(.+)")
    if TAKES_VALUE[name] then
      given[name] = value or table.remove(arguments, 1)
    elseif TAKES_VALUE[name] == false then
      given[name] = value == nil
    end
    if name == "help" or name == "h" then
      return { help = name }
    elseif name and TAKES_VALUE[name] == nil then
      return nil, "unknown option " .. word .. errors.hint(name, values.sorted_keys(TAKES_VALUE))
    elseif name and not given[name] then
      return nil, ("--%s %s value"):format(name, TAKES_VALUE[name] and "needs a" or "takes no")
    end
    given[#given + 1] = not name and word or nil
  end
  if #given ~= 2 then
    return nil, "give one script and one file"
  elseif given.json and given.profile then
    return nil, "give --json or --profile, not both"
  end
  return given
end

---@param arguments string[]
---@return integer status
function replay.main(arguments)
  local given, mistake = parse(arguments)
  if not given then
    io.stderr:write("moongate replay: ", mistake, "\n", USAGE)
    return 2
  elseif given.help then
    io.stdout:write(USAGE)
    return 0
  end
  local steps, transport = plan(given)
  local style = given.profile and "silent" or given.json and "json" or "text"
  local it = assert(open(given, transport, style))
  if transport ~= "tcp" then
    it.output.say("transport", transport)
  end
  local play = given.profile and profile.run or playback.play
  play(it, steps)
  return it.output.has_failed and 1 or 0
end

return replay
