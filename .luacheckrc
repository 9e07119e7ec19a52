std = "luajit"
max_line_length = 100

files["spec"] = { std = "+busted" }
files["conf/template/spec"] = { std = "+busted" }
files["conf"] = {
  read_globals = { "gateway", "admin", "devices", "listener", "store", "sink", "cluster" },
}
