# shellcheck shell=bash
# The part of bench.sh that compares exl, at 4 bits, with the peers on Q4_K_M of the same shape. The servers stay up
# together, so that each computes a long prompt once.

# shape NAME prints the path of a folder with the model's config and tokenizer.
shape() {
  local smol
  smol=$(bin/tacho pull "HuggingFaceTB/SmolLM2-$size-Instruct")
  if [ "$1" = smol ]; then echo "$smol"; else once .cache/Qwen3.5-2B-shape python3 integration/python/qwen35_shape.py "$smol"; fi
}

# exl3_folder NAME [CODEBOOK] prints the path of a checkpoint. Only granite is really quantized, as its weights choose its experts.
exl3_folder() {
  local codebook=${2:-mul1} folder
  case $1 in
  smol) folder=.cache/SmolLM2-$size-random-$codebook ;;
  qwen) folder=.cache/Qwen3.5-2B-random-$codebook ;;
  granite)
    folder=.cache/granite-3.1-1b-a400m-instruct-exl3
    # It takes half an hour of one core, and goes on from where it was stopped.
    [ -e $folder/config.json ] || bin/tacho quantize ibm-granite/granite-3.1-1b-a400m-instruct --bits 4 --out $folder >&2
    echo $folder && return
    ;;
  *) echo "MODELS takes smol, qwen and granite, not $1" >&2 && exit 2 ;;
  esac
  once "$folder" random_shaped "$1" -codebook "$codebook"
}

# random_shaped NAME FLAG VALUE FOLDER
random_shaped() {
  local source
  source=$(shape "$1")
  CGO_ENABLED=0 go run ./plugins/exl/internal/cmd/random-model "$2" "$3" "$source" "$4"
}

# random_qwen FILE writes Q4_K_M, with the mix of types that llama.cpp gives the real model.
random_qwen() {
  local plain f16
  plain=$(once .cache/Qwen3.5-2B-random random_shaped qwen -plain BF16)
  f16=$(once .cache/Qwen3.5-2B-random-F16.gguf convert "$plain" --no-mtp --outfile)
  .cache/peer/bin/llama-quantize "$f16" "$1" Q4_K_M
  rm -r "$plain" "$f16"
}

# exl_speed FIGURE NAME needs a subshell, for keep_up.
exl_speed() {
  local servers=() workload context parallel=1 peers=one_slot_peers model q4km
  case $1 in
  exl-short) workload=prefill-decode context=768 ;;
  exl-long) workload=decode-long context=4352 ;;
  exl-streams) workload=streams context=256 parallel=8 peers=stream_peers ;;
  *) echo "unknown comparison: $1" >&2 && exit 2 ;;
  esac
  model=$(exl3_folder "$2")
  if [ "$2" = qwen ]; then q4km=$(once .cache/Qwen3.5-2B-random-Q4_K_M.gguf random_qwen); else q4km=$(cpu_file "$2" Q4_K_M); fi
  keep_up
  tacho
  model=$q4km && $peers
  measure "$1-$2" $workload
  memory
}

# exl_codebooks compares Tacho with itself. It needs a subshell too.
exl_codebooks() {
  local servers=() context=768 parallel=1 model codebook
  keep_up
  for codebook in mul1 mcg 3inst; do
    model=$(exl3_folder smol $codebook)
    label=$codebook tacho
  done
  DROP_BELOW=0 measure exl-codebooks prefill-decode
}

compare_exl() {
  local name all='smol qwen granite'
  if [ "$1" = exl-codebooks ]; then (exl_codebooks); return; fi
  [ "$1" != exl-long ] || all=smol
  for name in ${MODELS:-$all}; do
    printf '\n== %s on %s\n' "$1" "$name"
    (exl_speed "$1" "$name")
  done
}
