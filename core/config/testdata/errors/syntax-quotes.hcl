key "team" {
  secret = “hush-1”
}
