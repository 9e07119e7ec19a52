---@meta moongate.core
-- The module that core/vm/bindings.c defines.

---@alias moongate.LogLevel "debug"|"info"|"warn"|"error"

---@class moongate.core.mqtt The codec of core/wire/mqtt.h.
---@field connack fun(version: integer, code: integer, present: boolean, properties: string): string
---@field notice fun(type: integer, code: integer, properties: string): string
---@field property fun(name: string, value: string|number, key: string?): string?, string?
---@field is_topic fun(topic: any): boolean
---@field matches fun(filter: string, topic: string): boolean
---@field publish fun(version: integer, max_packet: integer, id: integer, ...): string?, string?
---@field read fun(bytes: string, version: integer): integer, table The type, and the fields.

---@class moongate.core
---@field vm lightuserdata
---@field null lightuserdata
---@field base64_decode fun(text: string): string?, string?
---@field base64_encode fun(bytes: string): string
---@field builder fun(array: table, map: table, leaf: fun(index: integer): any): fun(): any
---@field clear_stack fun(slots: integer) Overwrites what the caller's earlier calls left there.
---@field collect fun() One step of the garbage collector.
---@field count fun(table: table): integer Of its keys.
---@field declarations fun(): string The headers written for the FFI.
---@field cipher fun(name: string, encrypt: boolean, padding: boolean, ...): string?, string?
---@field crc fun(name_or_width: string|integer, ...): userdata?, string?
---@field digest fun(algorithm: string, bytes: string, key: string?): string?, string?
---@field embedded_paths fun(): string[] The files that are built into the binary.
---@field shipped_script fun(name: string): string? Its text, by its path in scripts/ less `.lua`.
---@field enforce fun() Raises if script code must stop.
---@field equal fun(a: string, b: string): boolean
---@field hex_decode fun(text: string): string?, string?
---@field instrument fun(source: string, by_call: boolean?): string
---@field is_utf8 fun(text: string): boolean
---@field log fun(level: moongate.LogLevel, message: string, triples: string[], key: string?)
---@field log_enabled fun(level: moongate.LogLevel): boolean
---@field message_handler fun(handler: function, box: table): function
---@field mqtt moongate.core.mqtt
---@field nearest fun(typed: string, names: string[]): string?
---@field use_encoder_input fun(input: table) Where `vm_pack` finds its value.
---@field random fun(size: integer): string
---@field recode fun(charset: string, input: string, encode: boolean): string?, string?
---@field required_modules fun(source: string): { name: string, is_needed_later: boolean }[]
local core = {}

return core
