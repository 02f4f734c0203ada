# A server for a team. Listening beyond loopback needs at least one key.
#
#   export TEAM_KEY=$(openssl rand -hex 24) CI_KEY=$(openssl rand -hex 24) OPS_KEY=$(openssl rand -hex 24)
#   tacho serve --config configs/shared-server.hcl
#
# After a change, SIGHUP reads this file again and drops no request.

listen        = "0.0.0.0:8080"
data_dir      = "~/tacho-data"
default_model = "chat"
log_format    = "json" # one object a line, for a log collector

# Without TLS, keys and prompts cross the network in the clear.
# tls {
#   cert = "/etc/tacho/fullchain.pem"
#   key  = "/etc/tacho/privkey.pem"
# }

# Web pages that may call the server from a browser.
# cors { origins = ["https://chat.example.com"] }

# Records of requests hold figures, and no text.
history {
  retention = "90d"
}

# Stored Responses hold what users wrote. store = false keeps none.
responses {
  retention = "7d"
}

# Clients send "Authorization: Bearer SECRET" or "x-api-key: SECRET".
# One key's cached prompts are never reused for another's requests.
key "team" {
  secret = env("TEAM_KEY") # or file("team.key")
}

key "ci" {
  secret = env("CI_KEY") # or, in place of secret: sha256 = "64 hex digits"
  models = ["tiny"]      # without this, a key may use every model

  priority          = "low" # the team's requests go first
  max_running       = 4     # a request over either limit gets a 429
  tokens_per_minute = 20000
}

# An admin sees every key's requests, and may load and unload models.
key "ops" {
  secret = env("OPS_KEY")
  admin  = true
}

model "chat" {
  source   = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
  parallel = 8
  preload  = true
}

model "tiny" {
  source = "HuggingFaceTB/SmolLM2-135M-Instruct"
}
