cors {
  origins = ["chat.example.com", "https://example.com/chat", "https://*.example.com", "null", "https://bücher.example"]
}
tls {
  cert = "access.hcl"
  key  = "access.hcl"
}
model "a" {
  source = "org/a"
  pinned = true
  ttl    = "1m"
}
