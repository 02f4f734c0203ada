listn   = "127.0.0.1:8080"
context = 512
colour  = "red"

reprot { cache = false }

model "a" {
  sorce       = "org/a"
  temperature = 0.6
  listen      = "127.0.0.1:8080"
  threads     = 2
  defaults { top-k = 1 }
}
