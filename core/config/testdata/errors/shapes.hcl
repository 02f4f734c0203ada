report = { cache = false }
listen {}

model { source = "org/a" }
model "" { source = "org/a" }
model "a" "b" { source = "org/a" }

model "c" {
  source  = "org/c"
  options = { threads = 2 }
  defaults "warm" { temperature = 1 }
}

model "d" {}

engine "mine" {
  command = ["mine"]
  env { DEBUG = "1" }
}
