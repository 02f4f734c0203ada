model "a" {
  source = "org/a"
