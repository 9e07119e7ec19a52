-- Keeps secrets out of traces and the texts of errors.
local reader = require "moongate.bytes.reader"

local MASK, DEPTH_LIMIT = "***", 32
local Reader = getmetatable(reader.new(""))

--- A shorter secret is not looked for elsewhere, since it would match by chance.
local LEAST_SECRET = 4

--- A match with a setting keeps a report from being stored, so chance must be rarer still.
local LEAST_SETTING = 6

--- A name that ends in one of these is a secret's. The last is OCPP's name for a password.
local SECRET_ENDINGS = { "secret", "password", "passwd", "token", "psk", "authorization",
  "credentials", "apikey", "api_key", "auth_data", "auth_code", "authorizationkey" }
local SECRET_NAMES = { pin = true, pass = true, pwd = true, auth = true }

--- Even a login may show these.
local PUBLIC_NAMES = { id = true, imei = true, client_id = true, version = true, keepalive = true }

--- What is known of the secrets of one job.
---@class moongate.Secrets
---@field texts table<string, true> These were masked once, and so are wherever they appear.
---@field found boolean? Set whenever something is masked.
---@field id string? The device's id, which is no secret.

local masking = {}

---@param name any
---@return boolean
local function is_secret_name(name)
  name = type(name) == "string" and #name <= 64 and name:lower() or ""
  for _, ending in ipairs(SECRET_ENDINGS) do
    if name:sub(-#ending) == ending then
      return name:sub(-7) ~= "idtoken" -- that is a charging card's number
    end
  end
  return SECRET_NAMES[name] or false
end

--- Whether the text has something like `password=` or `"secret":` in it, or a known secret.
---@param text string
---@param secrets moongate.Secrets
---@return boolean
function masking.is_in(text, secrets)
  local lower = text:lower()
  for _, ending in ipairs(SECRET_ENDINGS) do
    local first, last = lower:find(ending, 1, true)
    while first do
      if lower:find("^[\\\"']*[:=]", last + 1) and lower:sub(first - 2, last) ~= "idtoken" then
        return true
      end
      first, last = lower:find(ending, first + 1, true)
    end
  end
  for secret in pairs(secrets.texts) do
    if text:find(secret, 1, true) then
      return true
    end
  end
  return false
end

---@param text string
---@param words string[]
---@return boolean
local function has_any(text, words)
  for _, word in ipairs(words) do
    if text:find(word, 1, true) then
      return true
    end
  end
  return false
end

--- Whether a frame has one of these secrets in it, or a secret's name, as a key in any encoding
--- would be.
---@param bytes string
---@param known string[]
---@return boolean
function masking.is_in_frame(bytes, known)
  return has_any(bytes:lower(), SECRET_ENDINGS) or has_any(bytes, known)
end

---@param secrets moongate.Secrets
---@param value any
function masking.remember(secrets, value)
  if type(value) == "string" and #value >= LEAST_SECRET then
    secrets.texts[value] = true
  end
end

--- Whether a table is a setting that names a secret, as in { key = "Password", value = "..." }.
---@param value table
---@return boolean
local function names_secret(value)
  local variable = rawget(value, "variable")
  return is_secret_name(rawget(value, "key"))
    or type(variable) == "table" and is_secret_name(rawget(variable, "name"))
end

--- A copy to show. A reader, which `decode` may leave in a body, becomes text.
---@param value any
---@param secrets moongate.Secrets
---@param is_secret boolean? Only the device's id may be shown of it.
---@param depth integer?
---@return any
function masking.copy(value, secrets, is_secret, depth)
  local kind = type(value)
  if kind == "table" and getmetatable(value) ~= Reader then
    assert((depth or 1) <= DEPTH_LIMIT, "too deep")
    local copy, is_setting = {}, names_secret(value)
    for key, item in pairs(value) do
      local hides = is_secret and not (PUBLIC_NAMES[key] and not depth) or is_secret_name(key)
        or is_setting and type(key) == "string" and key:find("[vV]alue$") ~= nil
      copy[key] = masking.copy(item, secrets, hides, (depth or 1) + 1)
    end
    return setmetatable(copy, getmetatable(value))
  elseif kind == "nil" or kind == "boolean" or value == secrets.id then
    return value
  elseif is_secret or kind == "string" and masking.is_in(value, secrets) then
    masking.remember(secrets, is_secret and value)
    secrets.found = true
    return MASK
  end
  return kind == "table" and tostring(value) or value
end

--- The values in a script's settings that are named like secrets, at any depth.
---@param settings table
---@return string[]
function masking.secrets_in(settings)
  local secrets, found = { texts = {} }, {}
  pcall(masking.copy, settings, secrets) -- it raises if they are too deep
  masking.remember(secrets, settings.key) -- in a body, that name is seldom a secret's
  for text in pairs(secrets.texts) do
    found[#found + 1] = #text >= LEAST_SETTING and text or nil
  end
  return found
end

--- Returns the text with each known secret masked.
---@param text string
---@param secrets moongate.Secrets
---@return string
function masking.text(text, secrets)
  for secret in pairs(secrets.texts) do
    local first, last = text:find(secret, 1, true)
    while first do
      text = text:sub(1, first - 1) .. MASK .. text:sub(last + 1)
      first, last = text:find(secret, first + #MASK, true)
    end
  end
  return text
end

--- Masks each word that an error's text has in common with a frame that may hold a secret.
---@param text string
---@param bytes string
---@param id string?
---@return string
function masking.quotations(text, bytes, id)
  return (text:gsub("[^%s\"'=:,;()%[%]{}]+", function(word)
    word = word:match("^.*[^.!?]") or "" -- a sentence may end here
    return #word >= LEAST_SECRET and word ~= id and not is_secret_name(word)
      and bytes:find(word, 1, true) ~= nil and MASK
  end))
end

--- A secret may be encoded in any way, so only the device's id is left of a frame that has one.
---@param bytes string
---@param id string?
---@return string
function masking.frame(bytes, id)
  local first, last = bytes:find(id or "", 1, true)
  first, last = first or 1, last or 0
  return ("*"):rep(first - 1) .. bytes:sub(first, last) .. ("*"):rep(#bytes - last)
end

return masking
