tls {
  cert = "missing.pem"
  key  = "."
}
model "a" { source = "org/a" }
