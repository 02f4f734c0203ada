model "a" { source = "org/a" }

key "neither" {}
key "both" {
  secret = "hush-1"
  sha256 = "hush-2"
}
key "empty" { secret = "" }
key "unset" { secret = env("NO_SUCH_KEY") }
key "missing" { secret = file("no-such.key") }
key "bare" { secret = hush-3 }
key "template" { secret = "x${hush}" }
key "spaced" { secret = "hush-4 " }
key "not-hex" { sha256 = "hush-5" }
key "of-nothing" { sha256 = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855" }
key "first" { secret = "abc" }
key "second" { sha256 = "BA7816BF8F01CFEA414140DE5DAE2223B00361A396177A9CB410FF61F20015AD" }
key "no-models" {
  secret = "hush-6"
  models = []
}
key "misspelt" { secert = "hush-7" }
