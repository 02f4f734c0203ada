# A server for a team. Listening beyond loopback needs at least one key.
#
#   export TEAM_KEY=$(openssl rand -hex 24) CI_KEY=$(openssl rand -hex 24)
#   tacho serve --config configs/shared-server.hcl

listen        = "0.0.0.0:8080"
data_dir      = "~/tacho-data"
default_model = "chat"

# Clients send "Authorization: Bearer SECRET" or "x-api-key: SECRET".
# One key's cached prompts are never reused for another's requests.
key "team" {
  secret = env("TEAM_KEY") # or file("team.key")
}

key "ci" {
  secret = env("CI_KEY") # or, in place of secret: sha256 = "64 hex digits"
  models = ["tiny"]      # without this, a key may use every model
}

model "chat" {
  source   = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
  parallel = 8
  preload  = true
}

model "tiny" {
  source = "HuggingFaceTB/SmolLM2-135M-Instruct"
}
