# shellcheck shell=bash
# The part of bench.sh that compares exl, on random 4-bit tiles in SmolLM2's shape, with llama-server on the real
# model's Q4_K_M. The servers stay up together, so that each computes a long prompt once.

# compare_exl needs a subshell, for keep_up.
compare_exl() {
  local servers=() workloads context parallel=1 model=.cache/SmolLM2-$size-random-exl3 q4km
  case $1 in
  exl-short) workloads=prefill,decode context=768 ;;
  exl-long) workloads=decode-long context=4352 ;;
  exl-streams) workloads=streams context=256 parallel=8 ;;
  *) echo "unknown comparison: $1" >&2 && exit 2 ;;
  esac
  if [ ! -e "$model" ]; then
    rm -rf "$model.partial"
    CGO_ENABLED=0 go run ./plugins/exl/internal/cmd/random-model "$(bin/tacho pull "HuggingFaceTB/SmolLM2-$size-Instruct")" "$model.partial"
    mv "$model.partial" "$model"
  fi
  q4km=$(cpu_file smol Q4_K_M)
  keep_up
  tacho
  model=$q4km && both_attentions -no-kvu
  if [ "$parallel" != 1 ]; then
    llama -kvu -fa on
    parallel=1 && both_attentions
  fi
  measure "$1" $workloads
  memory
}
