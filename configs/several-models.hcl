# Three models behind one address. Each runs in its own engine process.

# For requests that name no model.
default_model = "chat"

# When a model needs room, the least recently used is unloaded. Without these limits, as many stay loaded as fit in memory.
max_loaded = 2
memory {
  ram = "8GB"
}

# Cached prompts survive an unload or a restart. The files hold users' text.
cache {
  disk = "10GB"
}

model "chat" {
  source  = "HuggingFaceTB/SmolLM2-360M-Instruct"
  aliases = ["gpt-4o-mini"] # for clients whose model name is fixed
  preload = true            # load at start, not on first use
  pinned  = true            # never unloaded to make room

  # For requests that leave these out.
  defaults {
    temperature = 0.6
    max_tokens  = 1024
  }
}

# Many short requests at once, on two CPU threads.
model "tiny" {
  source    = "HuggingFaceTB/SmolLM2-135M-Instruct"
  context   = 2048 # tokens that one request may use
  parallel  = 16   # requests decoded together
  kv_tokens = 8192 # the pool that they share
  devices   = ["cpu"]

  # The engine's own keys: see docs/reference/ggml.md.
  options {
    threads = 2
  }
}

model "large" {
  source  = "HuggingFaceTB/SmolLM2-1.7B-Instruct:Q4_0" # the weight type follows the colon
  context = 4096                                       # so that its KV cache fits the budget
  ttl     = "10m"                                      # unloaded when idle for that long

  # Speculative decoding is on by default. This block adds a small draft model.
  draft {
    source = "HuggingFaceTB/SmolLM2-135M-Instruct:Q4_0"
  }
}
