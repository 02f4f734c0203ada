log_level = "info"
log_level = "debug"

report { cache = true }
report { cache = false }

model "a" { source = "org/a" }
model "a" {
  source  = "org/other"
  context = -1
}
