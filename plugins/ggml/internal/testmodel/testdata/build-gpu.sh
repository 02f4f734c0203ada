#!/bin/sh
# Builds the stand-ins for NVIDIA's driver and ggml's CUDA backend into OUT, against the libraries in RUNTIME.
# Usage: build-gpu.sh RUNTIME OUT [more flags for the backend]
set -eu
here=$(dirname "$0") runtime=$1 out=$2
shift 2
cc -shared -fPIC -o "$out/libcuda.so.1" "$here/driver.c"
cc -shared -fPIC -o "$out/libggml-cuda.so" "$here/gpu.c" "$runtime/libggml.so" "$runtime/libggml-base.so" -L"$out" -l:libcuda.so.1 "$@"
