-- `moongate options` lists every key. Paths are relative to this file.

devices { file = "devices.csv" }

-- The HTTP API, which `moongate ctl` calls. Its token is generated into data/admin.token.
admin { listen = "127.0.0.1:8080" }

listener "sensors" {
  listen = "127.0.0.1:9000",
  script = "sensor.lua",
  settings = { max_temp = 85 },
}
