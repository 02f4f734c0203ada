# Every key of the first release, which every later one must accept. Add new keys, and never change a line.

listen        = "127.0.0.1:8080"
data_dir      = "data"
default_model = "chat"
log_level     = "info"
log_format    = "json"
max_loaded    = 3
allow_keyless = false
allowed_hosts = ["llm.example.com"]

models_dir = ["models"]

model_defaults {
  ttl = "1h"
  defaults { top_k = 20 }
}

tls {
  cert = "tls.pem"
  key  = "tls.pem"
}

cors { origins = ["https://chat.example.com"] }

memory {
  ram  = "20GB"
  vram = "22GiB"
}

history {
  adopt        = true
  retention    = "30d"
  max_requests = 1000
}

responses {
  store     = true
  retention = "12h"
  max_size  = "1GB"
}

report { cache = true }

cache {
  ram  = "512MiB"
  disk = "10GB"
}

key "operator" {
  secret = env("V1_SECRET")
  admin  = true
}

key "team" {
  secret = file("team.key")
  models = ["chat", "quantized"]

  priority          = "low"
  max_running       = 4
  tokens_per_minute = 20000
}

key "digest" {
  sha256 = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
}

model "org/Big-2.5:q4" {
  engine           = "ggml"
  source           = "org/big:Q4_K_M"
  aliases          = ["chat"]
  context          = 8192
  parallel         = 8
  kv_tokens        = 32768
  devices          = ["cuda:0", "cuda:1"]
  chat_template    = "../agent.jinja"
  tool_parser      = "hermes"
  reasoning_parser = "none"
  preload          = true
  pinned           = true

  defaults {
    temperature       = 0.6
    top_k             = 40
    top_p             = 0.95
    min_p             = 0.05
    repeat_penalty    = 1.1
    presence_penalty  = 0.5
    frequency_penalty = -0.5
    max_tokens        = 1024

    seed                 = 42
    stop                 = ["###"]
    logit_bias           = { "1234" = -100, " hello" = false }
    system               = "Answer briefly."
    reasoning_effort     = "low"
    thinking_budget      = 1024
    chat_template_kwargs = { style = "plain" }
    lora                 = [{ name = "adapter", scale = 0.5 }]
    dry_multiplier       = 0.8
  }

  preset "fast" {
    aliases          = ["mini"]
    reasoning_effort = "none"
  }

  draft {
    ngram  = true
    mtp    = false
    source = "org/small"
  }

  options {
    threads         = 2
    runtime         = "debian"
    gpu_layers      = 20
    tensor_split    = "3,1"
    cpu_experts     = 4
    kv_type         = "q8"
    flash_attention = true
    stock_kernels   = false
    projector       = "none"
    adapters        = ["org/adapter"]

    tensor_overrides      = ["ffn_up_exps=cpu"]
    expert_cache_mb       = 1024
    mlock                 = true
    k_type                = "q8"
    v_type                = "q4"
    batch                 = 1024
    micro_batch           = 512
    rope_scaling          = "yarn"
    rope_scale            = 4
    rope_original_context = 32768
    rope_freq_base        = 1000000
  }
}

model "quantized" {
  engine  = "exl"
  source  = "org/big-exl3@4.0bpw"
  devices = ["cpu"]
  ttl     = "10m"

  options {
    threads = 2
    kv_type = "f16"
    kernels = "go"
  }
}

model "remote" {
  engine = "upstream"

  options {
    urls         = ["http://127.0.0.1:8001", "http://127.0.0.1:8002"]
    model        = "org/big"
    api_key      = env("V1_SECRET")
    kind         = "sglang"
    cache_report = true
    routing      = "round-robin"
    slots        = 64
    priority     = "lower-first"
  }
}

model "started" {
  engine = "upstream"

  options {
    command       = ["sh", "serve.sh", "{port}"]
    start_timeout = "5m"
  }
}

engine "mine" {
  command = ["/opt/mine/engine", "--quiet"]
  sha256  = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
  env     = { MINE_DEBUG = "1" }
}
