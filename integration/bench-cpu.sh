# shellcheck shell=bash
# The part of bench.sh that compares the CPU kernels with llama-server's and ik_llama.cpp's, on the files that FILES names.

# cpu_file NAME TYPE prints the path of a model.
cpu_file() {
  case $1 in
  smol) published "HuggingFaceTB/SmolLM2-$size-Instruct" "$2" ;;
  granite) published ibm-granite/granite-3.1-1b-a400m-instruct "$2" ;;
  *) echo "FILES takes names such as smol:Q4_K_M and granite:Q4_K_M, not $1" >&2 && exit 2 ;;
  esac
}

# docs/reference/bench.md names the other flags that were tried.
one_slot_peers() { every_ik && both_attentions && both_attentions --no-repack; }

stream_peers() {
  every_ik && both_attentions -no-kvu && both_attentions -no-kvu --no-repack && llama -kvu -fa on && llama -kvu --no-repack -fa on
  parallel=1 && ik -rtr -fa off && llama -fa off
}

# cpu_speed FIGURE needs a subshell, for keep_up.
cpu_speed() {
  local servers=() context parallel=1 workload result
  keep_up
  case $1 in
  cpu-single) workload=prefill-decode context=768 && tacho && one_slot_peers ;;
  cpu-long) workload=decode-8k context=8192 && tacho && one_slot_peers ;;
  cpu-streams) workload=streams context=256 parallel=8 && tacho && stream_peers ;;
  *) echo "unknown comparison: $1" >&2 && exit 2 ;;
  esac
  result=$1-$(basename "$model" .gguf)
  measure "$result" $workload
  memory
  [ "$1" = cpu-streams ] ||
    CGO_ENABLED=0 go run ./plugins/ggml/internal/cmd/bandwidth -threads "$threads" "$model" <".cache/bench/$result.json"
}

# divergences NAME STOCK prints the KL divergence from F16 of each of @models. The reference is always on our kernels,
# which do not round its activations.
divergences() {
  # The models and the reference all run at once, so they share the threads.
  local each=$(((threads + ${#models[@]}) / (${#models[@]} + 1)))
  # A quarter of the text is enough for a ratio, as both kernels score the same tokens.
  bin/tacho eval "${models[@]}" --set "options.stock_kernels=$2" --set "options.threads=$each" --json \
    --reference "$(cpu_file "$1" F16)" --reference-set "options.threads=$each" \
    --text <(integration/heldout.sh | awk 'NR % 120 < 30') | sed 's/.*"kl_divergence": *\([^,}]*\).*/\1/'
}

# cpu_kl FILE... scores the files of a model together, so that they share the passes of its reference.
cpu_kl() {
  local name file models ours stock
  for name in $(printf '%s\n' "${@%:*}" | sort -u); do
    models=()
    for file; do
      [ "${file%:*}" != "$name" ] || models+=("$(cpu_file "$name" "${file#*:}")")
    done
    ours=$(divergences "$name" false)
    stock=$(divergences "$name" true)
    printf '\n%-52s %8s %8s %6s\n' 'KL divergence from F16' tacho ggml ratio
    paste <(printf '%s\n' "${models[@]##*/}") <(echo "$ours") <(echo "$stock") |
      awk '{ printf "%-52s %8.5f %8.5f %6.3f\n", $1, $2, $3, $2 / $3 }'
  done
}

compare_cpu() {
  local file files model all='smol:Q4_K_M smol:IQ4_XS granite:Q4_K_M smol:Q4_0'
  [ "$1" != cpu-long ] || all=smol:Q4_K_M
  read -ra files <<<"${FILES:-$all}"
  if [ "$1" = cpu-kl ]; then cpu_kl "${files[@]}"; return; fi
  for file in "${files[@]}"; do
    model=$(cpu_file "${file%:*}" "${file#*:}")
    printf '\n== %s on %s\n' "$1" "$model"
    (cpu_speed "$1")
  done
}
