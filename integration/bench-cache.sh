# shellcheck shell=bash
# The part of bench.sh that compares the prompt caches, on SmolLM2-135M. It leaves its figures in .cache/bench, from
# which python/plot_cache.py draws.

# caching_tacho has a data folder for each run, so that its disk cache starts empty. Only the runtime comes from the usual one.
caching_tacho() {
  before="ln -sfn '$PWD/$TACHO_DATA_DIR/plugins' \"\$BENCH_DIR/plugins\" && TACHO_DATA_DIR=\$BENCH_DIR " tacho "$@"
}

# llama-server's RAM cache is on by default. docs/reference/bench.md names the other flags that were tried.
compare_cache() {
  local servers=() workload=${1#cache-} model context=4352 parallel
  model=$(gguf 135M)
  case $workload in
  agents)
    context=2560 parallel=8 && caching_tacho && llama -no-kvu -fa on && ik -rtr -fa on
    # Each slot computes the prefix for itself, so one is best. With -sps 0 it swaps whole chats through its RAM cache.
    parallel=1 && llama -sps 0 -fa off && every_ik && ik -rtr -sps 0 -fa on
    ;;
  resume) parallel=1 && caching_tacho --set cache.disk=10GB && llama -fa on ;;
  long-prompt) parallel=5 && caching_tacho && llama -kvu -fa on -b 64 -ub 64 ;;
  # The pool has room for all the chats. Tacho is compared with itself.
  idle-chats) context=2048 parallel=8 && caching_tacho ;;
  *) echo "unknown comparison: $1" >&2 && exit 2 ;;
  esac
  measure "$workload" "$workload"
}
