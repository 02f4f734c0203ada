model "a" {
  source = "org/a"
  options {
    thread          = 2
    threads         = 0
    flash_attention = "maybe"
    runtime         = ""
    gpu_layers      = 99
    nested {}
  }
}

model "b" {
  source = "org/b"
  engine = "gmml"
}

model "c" {
  source = "org/c"
  engine = "../mine"
}

engine "none" {}
engine "empty" { command = [] }
engine "short" {
  command = ["short"]
  sha256  = "abc"
}
