# One model on 127.0.0.1:8080. It is downloaded and loaded on its first request.
#
#   tacho serve --config configs/minimal.hcl

model "smol" {
  source = "HuggingFaceTB/SmolLM2-360M-Instruct"
}
