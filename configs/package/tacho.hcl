# The config of tacho.service. After a change:
#
#   sudo systemctl reload tacho
#
# Every key is in /usr/share/doc/tacho/docs/reference/configuration.md.

listen   = "127.0.0.1:8080" # Listening beyond loopback needs a key block.
data_dir = "/var/lib/tacho"

# Secrets go in /etc/tacho/environment, which only root can read.
# key "team" {
#   secret = env("TEAM_KEY")
# }

model "smol" {
  source = "HuggingFaceTB/SmolLM2-360M-Instruct"
}
