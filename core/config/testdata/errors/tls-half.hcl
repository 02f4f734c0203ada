tls {
  cert = "missing.pem"
}
model "a" { source = "org/a" }
