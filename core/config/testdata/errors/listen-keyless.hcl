listen = ":8080"

model "a" { source = "org/a" }
