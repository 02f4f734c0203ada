#!/bin/sh
# Builds the test driver, a libcuda.so.1 that runs the kernels on the CPU, and prints its folder under .cache.
set -eu
cd "$(dirname "$0")"
out=../../../../../.cache/cuda-emulator/$(cat ./* ../kernels/* | sha256sum | cut -c1-16)
mkdir -p "$out"
if [ ! -f "$out/libcuda.so.1" ]; then
  g++ -std=c++17 -O2 -fPIC -shared -fvisibility=hidden -fno-strict-aliasing -fcf-protection=none \
    -Wall -Wno-unknown-pragmas -Wno-maybe-uninitialized -Wl,-soname,libcuda.so.1 -o "$out/$$" driver.cpp
  mv "$out/$$" "$out/libcuda.so.1"
fi
cd "$out" && pwd
