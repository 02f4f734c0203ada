# shellcheck shell=bash
# The part of bench.sh that compares the prompt caches, on SmolLM2-135M. It leaves its figures in .cache/bench, from
# which python/plot_cache.py draws.

# Each of these adds a server for $model, with $parallel requests of $context tokens.
caching_tacho() {
  # The data folder is the run's own, so that its disk cache starts empty. Only the runtime comes from the usual one.
  servers+=(--name tacho --url "$url" --start "ln -sfn '$PWD/$TACHO_DATA_DIR/plugins' \"\$BENCH_DIR/plugins\" &&
    TACHO_DATA_DIR=\$BENCH_DIR bin/tacho serve $model --set context=$context --set parallel=$parallel \
      --set options.threads=$threads $*")
}
caching_llama() {
  servers+=(--name "llama -np $parallel $*" --url "$url" --start
    ".cache/peer/bin/llama-server -m $model --port $port -c $((context * parallel)) -np $parallel -t $threads $*")
}

# llama-server's RAM cache is on by default. docs/bench.md names the other flags that were tried.
compare_cache() {
  local servers=() workload=${1#cache-} model context=4352 parallel
  model=$(gguf 135M)
  case $workload in
  agents)
    context=2560 parallel=8 && caching_tacho
    # Each slot computes the prefix for itself, so one is best. With -sps 0 it swaps whole chats through its RAM cache.
    parallel=1 && caching_llama -sps 0 -fa off
    ;;
  resume) parallel=1 && caching_tacho --set cache.disk=10GB && caching_llama -fa on ;;
  long-prompt) parallel=5 && caching_tacho && caching_llama -kvu -fa on -b 64 -ub 64 ;;
  # The pool has room for all the chats. Tacho is compared with itself.
  idle-chats) context=2048 parallel=8 && caching_tacho ;;
  *) echo "unknown comparison: $1" >&2 && exit 2 ;;
  esac
  mkdir -p .cache/bench
  bin/tacho bench --workload "$workload" --runs "$runs" --json "${servers[@]}" >".cache/bench/$workload.partial"
  mv ".cache/bench/$workload".{partial,json}
}
