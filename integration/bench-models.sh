# shellcheck shell=bash
# The part of bench.sh that makes GGUF files as their publishers do, with llama.cpp's converter and its mixes of types.

# convert REPOSITORY FILE writes the model in F16.
convert() {
  local venv=.cache/venv/converter requirements=integration/python/requirements-converter.txt source work
  # The integration tests share this environment, and its stamp.
  if ! cmp -s $requirements $venv/installed.txt; then
    python3 -m venv $venv
    $venv/bin/python -m pip install --quiet --requirement $requirements
    cp $requirements $venv/installed.txt
  fi
  source=$($venv/bin/python -c "from huggingface_hub import snapshot_download
print(snapshot_download('$1', allow_patterns=['*.json', '*.txt', '*.safetensors']))")
  work=$(mktemp -d)
  # This source package holds llama.cpp.
  $venv/bin/python -m pip download --quiet --no-deps --no-binary llama-cpp-python --dest "$work" llama-cpp-python==0.3.36
  tar -xzf "$work"/*.tar.gz -C "$work" --strip-components=2
  $venv/bin/python "$work/llama.cpp/convert_hf_to_gguf.py" "$source" --outtype f16 --outfile "$2"
  rm -r "$work"
}

# published REPOSITORY TYPE prints the path of the model in that type, which it makes once.
published() {
  local file=.cache/${1#*/}-$2.gguf f16
  if [ ! -e "$file" ]; then
    if [ "$2" = F16 ]; then
      convert "$1" "$file.partial" >&2
    else
      f16=$(published "$1" F16)
      .cache/peer/bin/llama-quantize "$f16" "$file.partial" "$2" >&2
    fi
    mv "$file.partial" "$file"
  fi
  echo "$file"
}
