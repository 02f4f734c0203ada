listen        = "http://127.0.0.1:8080"
allowed_hosts = ["llm.example.com:8080", "*.example.com"]

model "a" { source = "org/a" }
