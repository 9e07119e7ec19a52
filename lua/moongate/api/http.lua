-- `gw.http`: requests to HTTP services, which hold up only the handler that makes them.
local arguments = require "moongate.runtime.arguments"
local c_api = require "moongate.runtime.c_api"
local codec = require "moongate.runtime.codec"
local digits = require "moongate.runtime.digits"
local errors = require "moongate.runtime.errors"
local scheduler = require "moongate.runtime.scheduler"
local services = require "moongate.runtime.services"

local KEYS = { "url", "method", "headers", "query", "body", "json", "timeout", "idempotent" }
local IDEMPOTENT = { GET = true, HEAD = true, PUT = true, DELETE = true, OPTIONS = true }

local http = {}

---@class moongate.HttpOptions
---@field url string?
---@field method string? GET, or POST if there is a body.
---@field headers table<string, string|number>?
---@field query table<string, any>? A list as a value repeats its name.
---@field body string|moongate.Bin|nil
---@field json any Sent as the body.
---@field timeout number? The gateway's `http_timeout` by default.
---@field idempotent boolean? Whether it may be sent twice. By default, as the method says.

---@class moongate.HttpResponse
---@field status integer
---@field ok boolean Whether the status is from 200 to 299.
---@field headers table<string, string> By lower-case name; repeated ones are joined by ", ".
---@field body string
local Response = {}
Response.__index = Response

--- The body, decoded. Raises `bad_reply` unless it is JSON.
---@return any
function Response:json()
  if getmetatable(self) ~= Response then
    error("call it with a colon: response:json()", 2)
  end
  local ok, value = pcall(codec.json.decode, self.body)
  if ok then
    return value
  elseif not errors.kind(value) then
    error(value, 0)
  end
  local detail = ("the body, with status %d, is not JSON: %s"):format(self.status, value.message)
  error(services.failure("bad_reply", detail))
end

---@param detail string
local function invalid(detail)
  error(services.failure("invalid", detail))
end

---@param value any
---@param what string
---@return string
local function text_of(value, what)
  return services.text(value) or type(value) == "boolean" and tostring(value)
    or invalid(("%s must be a string or a number, not %s"):format(what, type(value))) --[[@as any]]
end

local PERCENT = {}
for byte = 0, 255 do
  PERCENT[string.char(byte)] = ("%%%02X"):format(byte)
end

---@param text string
---@return string
local function percent_encode(text)
  return (digits.originals.gsub(text, "[^A-Za-z0-9._~-]", PERCENT))
end

--- A value as one segment of a URL's path. Raises `invalid` for "", "." and "..", which would lead
--- to another resource however they were written.
---@param value string|number
---@return string
function http.escape(value)
  local text = text_of(value, "a path's segment")
  if text == "" or text == "." or text == ".." then
    invalid(('"%s" cannot be a segment of a path'):format(text))
  end
  return percent_encode(text)
end

---@param url string
---@param query table<string, any>
---@return string
local function add_query(url, query)
  local names, pairs_text = {}, {}
  for name in pairs(query) do
    names[#names + 1] = type(name) == "string" and name or invalid("query: names are strings")
  end
  table.sort(names)
  for _, name in ipairs(names) do
    local value = query[name]
    local is_list = type(value) == "table" and (value[1] ~= nil or next(value) == nil)
    for _, item in ipairs(is_list and value or { value }) do
      local text = text_of(item, "a query's value")
      pairs_text[#pairs_text + 1] = percent_encode(name) .. "=" .. percent_encode(text)
    end
  end
  if #pairs_text == 0 then
    return url
  end
  url = url:match("^[^#]*")
  return url .. (url:find("?", 1, true) and "&" or "?") .. table.concat(pairs_text, "&")
end

---@param call any[]
---@param headers table<string, any>
---@param content_type string? Unless the headers have one.
local function add_headers(call, headers, content_type)
  for name, value in pairs(headers) do
    if type(name) ~= "string" then
      invalid("headers: write { name = value }")
    elseif name:lower() == "content-type" then
      content_type = nil
    end
    call[#call + 1] = name
    call[#call + 1] = text_of(value, "a header's value")
  end
  if content_type then
    call[#call + 1] = "Content-Type"
    call[#call + 1] = content_type
  end
end

---@param url any
---@param method any
---@param options any
---@return string?
local function check(url, method, options)
  if type(options) ~= "table" then
    return "the options are a table"
  elseif type(url) ~= "string" then
    return "the url is a string"
  elseif method ~= nil and type(method) ~= "string" then
    return "the method is a string"
  elseif (options.url or url) ~= url or (options.method or method) ~= method then
    return "get and post take no url or method among their options; use gw.http.request"
  elseif options.body ~= nil and options.json ~= nil then
    return "give body or json, not both"
  elseif options.body ~= nil and not services.text(options.body) then
    return "the body is a string; give a table as json"
  elseif type(options.headers or {}) ~= "table" or type(options.query or {}) ~= "table" then
    return "headers and query are tables"
  elseif options.idempotent ~= nil and type(options.idempotent) ~= "boolean" then
    return "idempotent is true or false"
  end
  return arguments.check_options(options, KEYS)
end

---@param url any
---@param method any
---@param options moongate.HttpOptions
---@return moongate.HttpResponse
local function perform(url, method, options)
  local fault = check(url, method, options)
  if fault then
    error("gw.http: " .. fault, 0)
  end
  scheduler.check_can_wait("gw.http")
  local is_json = options.json ~= nil
  local body = is_json and codec.json.encode(options.json) or services.text(options.body)
  method = method and method:upper() or body and "POST" or "GET"
  local idempotent = options.idempotent
  if idempotent == nil then
    idempotent = IDEMPOTENT[method]
  end
  local call = {
    options.query and add_query(url, options.query) or url,
    services.milliseconds(options.timeout),
    method,
    body or "",
    idempotent and 1 or 0,
  }
  add_headers(call, options.headers or {}, is_json and "application/json" or nil)
  local answer = services.call(c_api.C.SERVICE_HTTP, call) -- the status, the body, and the headers
  local status, headers = answer[1], services.read_headers(answer)
  local ok = status >= 200 and status <= 299
  return setmetatable({ status = status, ok = ok, headers = headers, body = answer[2] }, Response)
end

--- Waits for the response, whatever its status. Raises `unreachable`, `timeout`, `too_large`,
--- `busy` or `invalid`.
---@async
---@param options moongate.HttpOptions
---@return moongate.HttpResponse
function http.request(options)
  if type(options) ~= "table" then
    error("gw.http.request takes a table: { url = ... }", 2)
  end
  return (perform(options.url, options.method, options))
end

--- `gw.http.request` with the method GET.
---@async
---@param url string
---@param options moongate.HttpOptions?
---@return moongate.HttpResponse
function http.get(url, options)
  return (perform(url, "GET", options or {}))
end

--- `gw.http.request` with the method POST.
---@async
---@param url string
---@param options moongate.HttpOptions?
---@return moongate.HttpResponse
function http.post(url, options)
  return (perform(url, "POST", options or {}))
end

return http
