#!/usr/bin/env bash
# Prints text to evaluate quants on, which no calibration has seen: half prose and half code, by several hands.
# It comes with the pinned Go toolchain, so it is the same on every machine.
set -euo pipefail
cd "$(GOTOOLCHAIN=go1.27.3 go env GOROOT)"

sed -n 3000,3130p src/testdata/Isaac.Newton-Opticks.txt
sed -n 1,175p src/cmd/compile/README.md
sed -n 20,200p src/bufio/scan.go
sed -n 20,190p src/runtime/runtime-gdb.py
sed -n 20,130p src/cmd/vendor/github.com/google/pprof/internal/driver/html/stacks.js
