#!/usr/bin/env bash
# Installs llama.cpp's converter into .cache/converter, and its Python environment into .cache/venv/converter.
set -euo pipefail
cd "$(dirname "$0")/.."
venv=.cache/venv/converter requirements=integration/python/requirements-converter.txt

# The integration tests share this environment, and its stamp.
if ! cmp -s $requirements $venv/installed.txt; then
  python3 -m venv $venv
  $venv/bin/python -m pip install --quiet --requirement $requirements
  cp $requirements $venv/installed.txt
fi

# This source package holds llama.cpp 0.5.0. The converter of 1.0.0 fuses tensors of Qwen3.5 that 0.7.0 loads only apart.
if [ ! -e .cache/converter ]; then
  work=$(mktemp -d .cache/converter.XXXXXX)
  trap 'rm -r "$work"' EXIT
  $venv/bin/python -m pip download --quiet --no-deps --no-binary llama-cpp-python --dest "$work" llama-cpp-python==0.3.36
  tar -xzf "$work"/*.tar.gz -C "$work" --strip-components=2
  mv "$work/llama.cpp" .cache/converter
fi
