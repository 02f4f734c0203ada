default_model = "codr"

model "coder" {
  source  = "org/a"
  aliases = ["chat", "mini"]
}

model "chat" {
  source  = "org/b"
  aliases = ["mini"]
}

key "team" {
  secret = "hush-1"
  models = ["mini", "embedder"]
}
