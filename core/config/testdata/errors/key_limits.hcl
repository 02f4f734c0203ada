model "a" { source = "org/a" }
key "team" {
  secret            = "hush-1"
  priority          = "urgent"
  max_running       = -1
  tokens_per_minute = "20k"
}
key "batch" {
  secret            = "hush-2"
  priority          = 1
  max_running       = 1.5
  tokens_per_minute = 3000000000
  tokens_per_min    = 5
}
