-- Loads the listeners' scripts beside the running ones, and then switches to all of them or none.
local api = require "moongate.api.gw"
local c_api = require "moongate.runtime.c_api"
local codec = require "moongate.runtime.codec"
local connections = require "moongate.runtime.connections"
local crypto = require "moongate.bytes.crypto"
local encodings = require "moongate.bytes.encodings"
local files = require "moongate.runtime.files"
local framing = require "moongate.protocol.framing"
local log = require "moongate.runtime.log"
local masking = require "moongate.runtime.masking"
local modules = require "moongate.runtime.modules"
local protocol = require "moongate.api.protocol"
local protocols = require "moongate.runtime.protocols"
local sandbox = require "moongate.runtime.sandbox"
local scheduler = require "moongate.runtime.scheduler"
local settings = require "moongate.runtime.settings"
local shapes = require "moongate.runtime.shapes"
local shipped = require "moongate.runtime.shipped"
local timers = require "moongate.runtime.timers"
local values = require "moongate.api.values"

local SERVICE_UNAVAILABLE = 503

local deploy = {}

---@class moongate.Listener With one of its scripts, as the C core describes it.
---@field key integer Names the listener and the script together.
---@field script_name string
---@field script_number integer
---@field script_settings string msgpack, or empty
---@field is_shared boolean
---@field script_count integer Of the listener's scripts.
---@field name string
---@field path string The script's.
---@field named_at string The start of a message about the config's `script` key.
---@field allow_io boolean
---@field allow_os boolean
---@field allow_ffi boolean
---@field transport "tcp"|"udp"|"websocket"
---@field keeps_messages boolean? Its transport carries whole messages.
---@field upgrades boolean? Its connections are WebSockets.
---@field keep_frames number
---@field max_decoded integer
---@field settings string msgpack
---@field sources string msgpack of `moongate.Sources`, once surveyed.

---@type table<integer, moongate.Running>
local prepared = {}

--- What the scripts of the listener that is being surveyed have declared so far, in their order.
---@type moongate.DeclaredSettings[]
local surveyed = {}

-- Without a seed, every worker and every gateway would draw the same numbers.
math.randomseed(api.reader(crypto.random_bytes(4)):u32be())

--- Runs a script's file with a `gw` of its own, and returns what the file returns.
---@param listener moongate.Listener
---@param sources moongate.Sources Gains each file that had to be read.
---@param given table Its settings.
---@return any
---@return moongate.DeclaredSettings
local function run_script(listener, sources, given)
  local gw, path = values.merge({}, api), tostring(sources[""].path)
  local shipped_name = shipped.name_of(path)
  -- A shipped script that declares no settings has none.
  local declared = { script = shipped_name or listener.script_name, names = {},
    is_complete = shipped_name ~= nil }
  gw.settings, gw.declare_settings = given, settings.declarer(declared)
  gw.transport = listener.transport
  gw.msgpack, gw.json = codec.limited_to(listener.max_decoded)

  function gw.extend(name, own)
    local source = type(name) == "string" and shipped.find(name)
    if not source or type(own or {}) ~= "table" then
      error("gw.extend: " .. (source and "the settings are a table"
        or shipped.complain(values.text(name))), 2)
    end
    local inner = { [""] = source }
    local script, inherited = run_script(listener, inner, values.merge({}, given, own or {}))
    local fault = settings.check(own or {}, { inherited })
    if fault then
      error("gw.extend: " .. fault, 2)
    end
    values.merge(declared.names, inherited.names)
    for _, each in pairs(inner) do
      sources[each.path] = each -- they count towards the version
    end
    return script
  end

  local globals = {
    print = api.log.info,
    io = listener.allow_io and io or nil,
    os = listener.allow_os and os or nil,
  }
  return modules.load(path, sources, globals, gw, listener.allow_ffi), declared
end

---@param packed string msgpack, or empty
---@return table
local function read_settings(packed)
  return packed ~= "" and values.as_written(codec.msgpack.decode(packed)) or {}
end

---@param listener moongate.Listener
---@param sources moongate.Sources
---@return moongate.Running
---@return moongate.DeclaredSettings
local function load_script(listener, sources)
  local given = read_settings(listener.settings)
  values.merge(given, read_settings(listener.script_settings))
  local secrets = masking.secrets_in(given) -- before the script can change them
  local script, declared = run_script(listener, sources, given)
  local running = protocols.prepare(script, listener)
  running.has_password, running.secrets = given.password ~= nil, secrets
  return running, declared
end

--- The listener's own settings may be meant for any of its scripts, so they wait for the last.
---@param listener moongate.Listener
---@param declared moongate.DeclaredSettings
local function check_settings(listener, declared)
  surveyed = listener.script_number == 0 and {} or surveyed
  surveyed[#surveyed + 1] = declared
  local fault = settings.check(read_settings(listener.script_settings), { declared })
    or #surveyed == listener.script_count
    and settings.check(read_settings(listener.settings), surveyed)
  if fault then
    error(listener.named_at .. fault, 0)
  end
end

---@param listener moongate.Listener
---@return moongate.Source
local function read_script(listener)
  local name = shipped.name_of(listener.path)
  if name then
    return shipped.find(name) --[[@as moongate.Source]]
  end
  local text, err = sandbox.read(listener.path)
  if not text then
    error(listener.named_at .. (listener.script_name:find("[./]")
      and "cannot read the script " .. err or shipped.complain(listener.script_name)), 0)
  end
  return { path = listener.path, text = text }
end

--- The version depends only on the texts, so it is the same on every machine that has them.
---@param listener moongate.Listener
---@param sources moongate.Sources
---@param running moongate.Running
---@return string # msgpack
local function summarise(listener, sources, running)
  local texts = {}
  for i, name in ipairs(values.sorted_keys(sources)) do
    texts[i] = sources[name].text
  end
  return codec.msgpack.encode {
    listener = listener.name,
    name = listener.script_name,
    path = listener.path,
    version = encodings.hex.encode(crypto.digest("sha256", table.concat(texts))):sub(1, 12),
    commands = values.array(values.sorted_keys(running.script.commands)),
    arguments = running.command_rules.arguments,
    resumable = running.command_rules.resumable,
  }
end

--- Loads a script from disk, only to check it and to learn what it declares.
---@param listener moongate.Listener
---@return string sources
---@return integer[] login_types
---@return table<string, any> defaults
---@return string place
---@return moongate.Framing?
---@return string summary
---@return string kind
---@return string? tls_ciphers
---@return boolean? lenient_utf8
---@return boolean? identity_only
function deploy.survey(listener)
  log.muted = true
  local sources = { [""] = read_script(listener) }
  local running, declared = load_script(listener, sources)
  -- A config that names a shipped script by its path may have spare settings, and must still load.
  declared.is_complete = declared.is_complete and not shipped.is_copy(sources[""])
  check_settings(listener, declared)
  local packed = codec.msgpack.encode(sources)
  return packed, running.login_types, running.defaults, running.place,
    framing.with_source(running, sources), summarise(listener, sources, running),
    running.adapter.NAME, running.options.tls_ciphers, running.options.lenient_utf8,
    running.identity_only
end

---@param listener moongate.Listener
function deploy.prepare(listener)
  prepared[listener.key] = load_script(listener, codec.msgpack.decode(listener.sources))
end

--- In place of a script that no longer loads, prepares one that turns every connection away.
---@param listener moongate.Listener
function deploy.prepare_refusal(listener)
  local script = protocol.new()
  function script.on_connect(conn)
    connections.make_orphan(conn) -- the script that a reload brings must not see it close
    conn:close("worker_reset")
  end
  script.on_upgrade = listener.upgrades and function(conn)
    connections.make_orphan(conn)
    return SERVICE_UNAVAILABLE
  end or nil
  prepared[listener.key] = protocols.prepare(script, listener)
end

--- The connections of a script that a reload took out close under it, unless a reset has lost it.
---@param listener moongate.Listener
function deploy.prepare_removed(listener)
  if not connections.protocols[listener.key] then
    deploy.prepare_refusal(listener)
  end
end

--- Frees the scripts of a listener that has no connection left. An empty script takes their place,
--- since a handler may outlive its connection.
---@param listener moongate.Listener
function deploy.prepare_gone(listener)
  for key, running in pairs(connections.protocols) do
    if key % 256 == listener.key and not running.is_gone then
      prepared[key] = protocols.prepare(protocol.new(), listener)
      prepared[key].is_gone = true
    end
  end
end

function deploy.discard()
  prepared = {}
end

---@param handler_timeout number Milliseconds.
---@param max_waiting integer
function deploy.commit(handler_timeout, max_waiting)
  scheduler.handler_timeout, scheduler.max_waiting = handler_timeout, max_waiting
  for key, running in pairs(prepared) do
    connections.protocols[key] = running
    if running.script.on_reload then
      c_api.C.script_announce_reload(c_api.script, key)
    end
  end
  prepared = {}
  timers.on_reload()
  shapes.reset()
  files.on_reload()
end

return deploy
