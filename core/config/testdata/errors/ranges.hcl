model "a" {
  source    = "org/a"
  context   = 0
  parallel  = 129
  kv_tokens = 1e30
  defaults {
    temperature       = -1
    top_k             = -1
    top_p             = 1.1
    min_p             = -0.1
    repeat_penalty    = 0
    presence_penalty  = 3
    frequency_penalty = -3
    max_tokens        = 0
  }
}

model "b" {
  source    = "org/b"
  context   = 4096
  kv_tokens = 2048
  parallel  = 1e999
}
