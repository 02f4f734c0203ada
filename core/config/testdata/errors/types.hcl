listen        = 8080
log_level     = "loud"
allow_keyless = "yes"
data_dir      = ""

model "a" {
  source   = ["org/a"]
  engine   = ggml
  aliases  = ["b", 1]
  devices  = "cpu"
  context  = "8k"
  parallel = 1.5
  preload  = evn("PRELOAD")
}

engine "mine" {
  command = "mine --fast"
  env     = { DEBUG = 1 }
}
