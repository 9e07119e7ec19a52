-- A demo on loopback. `moongate options` lists every key; paths are relative to this file.

devices { file = "devices.csv" }

listener "sensors" {
  listen = "127.0.0.1:9000",
  script = "../scripts/sensor.lua",
}
