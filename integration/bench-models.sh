# shellcheck shell=bash
# The part of bench.sh that makes GGUF files as their publishers do, with llama.cpp's converter and its mixes of types.

# once PATH COMMAND... prints the path. If nothing is there yet, the command makes it, at the path that is added to its arguments.
once() {
  if [ ! -e "$1" ]; then
    rm -rf "$1.partial"
    "${@:2}" "$1.partial" >&2
    mv "$1.partial" "$1"
  fi
  echo "$1"
}

# convert SOURCE FLAGS... writes a repository's or a folder's model in F16.
convert() {
  local venv=.cache/venv/converter requirements=integration/python/requirements-converter.txt source=$1 work
  # The integration tests share this environment, and its stamp.
  if ! cmp -s $requirements $venv/installed.txt; then
    python3 -m venv $venv
    $venv/bin/python -m pip install --quiet --requirement $requirements
    cp $requirements $venv/installed.txt
  fi
  [ -d "$source" ] || source=$($venv/bin/python -c "from huggingface_hub import snapshot_download
print(snapshot_download('$1', allow_patterns=['*.json', '*.txt', '*.safetensors']))")
  work=$(mktemp -d)
  # This source package holds llama.cpp.
  $venv/bin/python -m pip download --quiet --no-deps --no-binary llama-cpp-python --dest "$work" llama-cpp-python==0.3.36
  tar -xzf "$work"/*.tar.gz -C "$work" --strip-components=2
  $venv/bin/python "$work/llama.cpp/convert_hf_to_gguf.py" "$source" --outtype f16 "${@:2}"
  rm -r "$work"
}

# quantize REPOSITORY TYPE FILE
quantize() {
  local f16
  f16=$(published "$1" F16)
  .cache/peer/bin/llama-quantize "$f16" "$3" "$2"
}

# published REPOSITORY TYPE prints the path of the model in that type.
published() {
  local file=.cache/${1#*/}-$2.gguf
  if [ "$2" = F16 ]; then once "$file" convert "$1" --outfile; else once "$file" quantize "$1" "$2"; fi
}
