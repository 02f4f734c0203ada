model_defaults {
  source  = "org/a"
  devices = ["gpu"]
  preset "fast" {}
  options { thread = 2 }
  defaults { typical = 0.5 }
}

model "a" {
  source = "org/a"
  defaults {
    temprature           = 1
    typical_p            = 2
    ttl                  = "1m"
    lora                 = [{ name = "sql", scael = 1 }]
    logit_bias           = { "1" = "high" }
    chat_template_kwargs = "x"
  }
  preset "b" { aliases = ["c"] }
  preset "b" {}
  preset { seed = 1 }
}

model "a:b" { source = "org/a" }

model "c" {
  engine = "upstream"
  preset "d" {
    n_probs     = 1
    max_token   = 1
    context     = 1
  }
}

key "k" {
  secret = "k"
  models = ["a:fats"]
}
