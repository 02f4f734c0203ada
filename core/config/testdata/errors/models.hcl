model "a" {
  source        = "https://example.com/a.gguf"
  chat_template = "broken.jinja"
  devices       = ["cpu", "gpu", "cuda:0", "cuda:0"]
}
