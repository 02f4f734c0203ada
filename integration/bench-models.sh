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
  local venv=.cache/venv/converter source=$1
  integration/get-converter.sh
  [ -d "$source" ] || source=$($venv/bin/python -c "from huggingface_hub import snapshot_download
print(snapshot_download('$1', allow_patterns=['*.json', '*.jinja', '*.txt', '*.safetensors']))")
  $venv/bin/python .cache/converter/convert_hf_to_gguf.py "$source" --outtype f16 "${@:2}"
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
