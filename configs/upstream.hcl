# Other servers behind Tacho. docs/reference/upstream.md has every option.

# Two replicas of vLLM, SGLang or any other server. A chat returns to the one that has it cached.
model "big" {
  engine = "upstream"
  options {
    urls    = ["http://gpu1:8000", "http://gpu2:8000"]
    model   = "org/big"
    api_key = "change-me" # or env("GPU_KEY"), or file("gpu.key")
  }
}

# A server that Tacho starts on a free port, and stops again.
model "local" {
  engine = "upstream"
  ttl    = "10m" # stopped when idle for that long, and started by the next request
  options {
    command = ["llama-server", "--model", "/models/small.gguf", "--port", "{port}"]
  }
}

# Tacho passes the context size to Ollama. Other servers set their own.
model "gemma" {
  engine  = "upstream"
  context = 8192
  options {
    urls  = ["localhost:11434"]
    model = "gemma3"
  }
}
