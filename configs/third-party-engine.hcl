# An engine that does not come with Tacho. Change the paths to those of yours.
# A program named tacho-engine-mine, beside tacho or on PATH, needs no engine block.

engine "mine" {
  # A relative path starts at this file's folder. A bare name is looked for on PATH.
  command = ["./engines/mine", "--quiet"]
  env     = { MINE_DEBUG = "1" }

  # To refuse a program that has changed, add what sha256sum prints for it:
  # sha256 = "…"
}

model "custom" {
  engine = "mine"
  source = "./models/custom"

  # Checked against the options that the engine declares.
  options {
    mode = "fast"
  }
}
