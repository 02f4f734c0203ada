# shellcheck shell=bash
# The part of bench.sh that adds servers to a comparison: for $model, with $parallel requests of $context tokens.
# Each run starts its server afresh, unless the comparison has called keep_up.

pids=() names=() logs=''

# keep_up needs a subshell, whose end stops the servers.
keep_up() {
  logs=$(mktemp -d)
  # SIGTERM can hang ik_llama.cpp. No server has anything to save, and Tacho's engine ends with its host.
  trap '{ kill -KILL "${pids[@]}" || true; wait; } 2>/dev/null; rm -r "$logs"' EXIT
}

# add NAME COMMAND adds a server, with its port in place of @PORT. One that stays up is started.
add() {
  local port=$((port + ${#pids[@]}))
  local url=http://127.0.0.1:$port command=${2/@PORT/$port}
  servers+=(--name "$1" --url "$url")
  if [ -z "$logs" ]; then servers+=(--start "$command") && return; fi
  if curl -so /dev/null "$url/health"; then echo "something already answers on $url" >&2 && exit 1; fi
  sh -c "exec $command" >"$logs/$port" 2>&1 &
  pids+=($!) names+=("$1")
  until curl -sfo /dev/null "$url/health"; do
    kill -0 "${pids[-1]}" 2>/dev/null || { cat "$logs/$port" >&2; exit 1; }
    sleep 0.2
  done
  # A first request pages the weights in.
  curl -sSfo /dev/null "$url/v1/chat/completions" --json '{"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 2}'
}

# Servers that stay up have their RAM caches off: copying each finished prompt aside costs time and memory.
drafting_tacho() {
  add "${label:-tacho}" "${before:-}bin/tacho serve $model --listen 127.0.0.1:@PORT --set context=$context --set parallel=$parallel \
    --set options.threads=$threads ${logs:+--set cache.ram=0} $*"
}

# tacho has its drafts off, as the peers' are unless they are asked for.
tacho() { drafting_tacho --set draft.ngram=false --set draft.mtp=false "$@"; }

# peer NAME PROGRAM FLAGS... adds a server with llama-server's flags, if PEERS matches its name in the results.
peer() {
  local flags=${*:3} name
  name="$1 -np $parallel${flags:+ }${flags/-md ${small:-} /}"
  [[ $name =~ ${PEERS:-} ]] || return 0
  add "$name" "$2 -m $model --port @PORT -c $((context * parallel)) -np $parallel -t $threads ${logs:+--cache-ram 0} $flags"
}

llama() { peer llama .cache/peer/bin/llama-server "$@"; }

# both_attentions FLAGS adds llama-server with flash attention on, and off.
both_attentions() { llama "$@" -fa on; llama "$@" -fa off; }

# ik adds ik_llama.cpp's server. It needs --jinja for the model's own template, and merging tensors never slowed it.
# It has ports of its own, as its socket options keep it from one that another server has just left.
ik() { [ -z "${IK_SERVER:-}" ] || port=$((port + 100)) peer ik "${IK_SERVER@Q} --jinja --log-disable -muge -mqkv" "$@"; }

every_ik() { ik -fa on && ik -rtr -fa on && ik -rtr -fa off; }

# measure NAME WORKLOADS runs the comparison, and leaves its JSON in .cache/bench/NAME.json.
measure() {
  mkdir -p .cache/bench
  bin/tacho bench --workload "$2" --runs "$runs" --drop-below "${DROP_BELOW:-0.8}" --json "${servers[@]}" 2>&1 >".cache/bench/$1.partial"
  mv ".cache/bench/$1".{partial,json}
}

# memory prints what each server that stays up holds, with its child processes.
memory() {
  local i
  printf '\n%-40s %8s %6s\n' 'memory (MB)' resident peak
  for i in "${!pids[@]}"; do
    # shellcheck disable=SC2046
    awk -v name="${names[i]}" '{ mb[$1] += $2 * 1024 / 1e6 } END { printf "%-40s %8.0f %6.0f\n", name, mb["VmRSS:"], mb["VmHWM:"] }' \
      "/proc/${pids[i]}/status" $(grep -lsx "PPid:.${pids[i]}" /proc/[0-9]*/status)
  done
}
