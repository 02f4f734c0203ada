#!/usr/bin/env bash
# Fuzzes every target in the tree, one at a time. `make fuzz` runs it.
# Usage: fuzz.sh [PATTERN], which picks targets by folder and name. FUZZTIME is the time for each.
# An input that fails is saved in the package's testdata/fuzz, where `go test` runs it from then on.
set -euo pipefail
cd "$(dirname "$0")/.."

targets=$(git grep --untracked -oE '^func Fuzz\w+' -- '*_test.go' | sed -E 's|/[^/]+:func | |' | grep -E -- "${1:-}") ||
  { echo "no fuzz target matches ${1:-}" >&2; exit 1; }
failed=()
while read -r folder name; do
  echo "== $folder $name"
  # By default, shrinking one new input may take a minute.
  go test -vet=off -run '^$' -fuzz "^$name\$" -fuzztime "${FUZZTIME:-30s}" -fuzzminimizetime 100x "./$folder" </dev/null ||
    failed+=("$folder $name")
done <<<"$targets"
if ((${#failed[@]})); then
  printf 'FAILED: %s\n' "${failed[@]}" >&2
  exit 1
fi
