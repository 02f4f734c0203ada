# shellcheck shell=bash
# The part of bench.sh that compares exl, on random 4-bit tiles in SmolLM2's shape, with llama-server on the real
# model's Q4_K_M. The servers stay up together, so that each computes a long prompt once. SIZE picks the model.

size=${SIZE:-1.7B}
exl3=.cache/SmolLM2-$size-random-exl3 q4km=.cache/SmolLM2-$size-Instruct-Q4_K_M.gguf

make_models() {
  local f16
  if [ ! -e "$exl3" ]; then
    rm -rf "$exl3.partial"
    CGO_ENABLED=0 go run ./plugins/exl/internal/cmd/random-model "$(bin/tacho pull "HuggingFaceTB/SmolLM2-$size-Instruct")" "$exl3.partial"
    mv "$exl3.partial" "$exl3"
  fi
  if [ ! -e "$q4km" ]; then
    f16=$(gguf "$size" F16)
    .cache/peer/bin/llama-quantize "$f16" "$q4km.partial" Q4_K_M >&2
    mv "$q4km.partial" "$q4km" && rm "$f16"
  fi
}

# stay_up NAME COMMAND... starts a server on $port, waits for it, and moves $port on.
stay_up() {
  local url=http://127.0.0.1:$port log=$logs/$port
  if curl -so /dev/null "$url/health"; then echo "something already answers on $url" >&2 && exit 1; fi
  "${@:2}" >"$log" 2>&1 &
  pids+=($!) names+=("$1") servers+=(--name "$1" --url "$url") port=$((port + 1))
  until curl -sfo /dev/null "$url/health"; do
    kill -0 "${pids[-1]}" 2>/dev/null || { cat "$log" >&2; exit 1; }
    sleep 0.2
  done
}

llama_stays_up() {
  # Both RAM caches are off: copying each finished prompt aside costs time and memory, and no prompt here needs it.
  stay_up "llama -np $parallel $*" .cache/peer/bin/llama-server -m "$q4km" --port "$port" -c $((context * parallel)) -np "$parallel" \
    -t "$threads" --cache-ram 0 "$@"
}

dimension() { grep -o "\"$1\": *[0-9]*" "$exl3/config.json" | grep -o '[0-9]*$'; }

# memory NAME PID WEIGHTS... prints a row in MB. The KV cache is the whole pool, in 16 bits.
memory() {
  local parallel=$parallel
  [[ $1 != *"-np 1 "* ]] || parallel=1
  local head=$(($(dimension hidden_size) / $(dimension num_attention_heads)))
  local kv=$((context * parallel * $(dimension num_hidden_layers) * $(dimension num_key_value_heads) * head * 4))
  awk -v name="$1" -v weights="$(du -Lcb "${@:3}" | tail -1 | cut -f1)" -v kv="$kv" '{ mb[$1] = $2 * 1024 / 1e6 } END {
    printf "%-28s %8.0f %6.0f %8.0f %6.0f %+12.0f\n", name, mb["VmRSS:"], mb["VmHWM:"], weights / 1e6, kv / 1e6,
      mb["VmHWM:"] - (weights + kv) / 1e6
  }' "/proc/$2/status"
}

# compare_exl needs a subshell, whose end stops the servers.
compare_exl() {
  local servers=() names=() workloads context parallel=1 i
  case $1 in
  exl-short) workloads=prefill,decode context=768 ;;
  exl-long) workloads=decode-long context=4352 ;;
  exl-streams) workloads=streams context=256 parallel=8 ;;
  *) echo "unknown comparison: $1" >&2 && exit 2 ;;
  esac
  make_models
  pids=() logs=$(mktemp -d)
  trap 'kill "${pids[@]}" 2>/dev/null || true; wait; rm -r "$logs"' EXIT
  stay_up tacho bin/tacho serve "$exl3" --listen "127.0.0.1:$port" --set "context=$context" --set "parallel=$parallel" \
    --set "options.threads=$threads" --set cache.ram=0
  llama_stays_up -no-kvu -fa on
  llama_stays_up -no-kvu -fa off
  if [ "$parallel" != 1 ]; then
    llama_stays_up -kvu -fa on
    parallel=1 llama_stays_up -fa on
    parallel=1 llama_stays_up -fa off
  fi
  bin/tacho bench --workload "$workloads" --runs "$runs" "${servers[@]}"

  printf '\n%-28s %8s %6s %8s %6s %12s\n' 'memory (MB)' resident peak weights KV 'peak beyond'
  memory tacho "$(grep -lsx "PPid:.${pids[0]}" /proc/[0-9]*/status | cut -d/ -f3)" "$exl3"/*.safetensors
  for ((i = 1; i < ${#pids[@]}; i++)); do memory "${names[i]}" "${pids[i]}" "$q4km"; done
}
