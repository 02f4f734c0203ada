#!/usr/bin/env bash
# Compares Tacho with llama-server, on the same library, file and threads, and with ik_llama.cpp.
# `make bench` runs it. Usage: bench.sh [COMPARISON...]. docs/reference/bench.md has the variables that it reads.
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "$0")/.."

runs=${RUNS:-3} threads=${THREADS:-$(getconf _NPROCESSORS_ONLN)} port=${PORT:-18080} size=${SIZE:-1.7B}
export TACHO_DATA_DIR=.cache/data TACHO_GGML_RUNTIME=debian TACHO_LISTEN=127.0.0.1:$port

# gguf SIZE prints the path of SmolLM2 in Q4_0, which Tacho converts when it first loads it.
gguf() {
  local log pid
  log=$(mktemp)
  bin/tacho serve "HuggingFaceTB/SmolLM2-$1-Instruct:Q4_0" --set context=512 >"$log" 2>&1 &
  pid=$!
  until grep -q 'Tacho is ready' "$log"; do
    kill -0 "$pid" 2>/dev/null || { cat "$log" >&2; exit 1; }
    sleep 1
  done
  kill "$pid" && wait "$pid"
  echo "$TACHO_DATA_DIR/plugins/ggml/models/$(grep -o "SmolLM2-$1-Instruct-Q4_0-[0-9a-f]*.gguf" "$log" | tail -1)"
  rm "$log"
}

# Each lists the flags that came near the best. docs/reference/performance.md names the others that were tried.
compare() {
  local servers=() model context=2048 parallel=1
  case $1 in
  single)
    # With one slot, unified and split KV are the same.
    model=$(gguf 360M) && tacho && both_attentions
    ;;
  mixed)
    model=$(gguf 360M) parallel=8 && tacho && both_attentions -no-kvu && llama -kvu -fa on
    parallel=1 && both_attentions
    ;;
  shared-prefix)
    model=$(gguf 135M) parallel=8 && tacho && llama -no-kvu -fa on && ik -rtr -fa on
    # Each slot computes the prefix for itself, so one is best.
    parallel=1 && both_attentions -sps 0 && llama -fa on && every_ik
    ;;
  *) echo "unknown comparison: $1" >&2 && exit 2 ;;
  esac
  measure "$1" "$1"
}

# in_test NAME runs a benchmark that is built on the integration tests' harness.
in_test() {
  TACHO_BENCH=1 TACHO_TEST_MODEL=$(bin/tacho pull HuggingFaceTB/SmolLM2-135M-Instruct) CGO_ENABLED=0 \
    go test -vet=off -count=1 -timeout 60m -v -run "^$1\$" ./integration
}

for part in models peers cpu exl cache draft; do source "integration/bench-$part.sh"; done

[ $# -gt 0 ] || set -- cpu-single cpu-streams cpu-long cpu-kl \
  single mixed shared-prefix draft-schema draft-tools draft-edit draft-prose draft-head draft-hybrid draft-model \
  exl-short exl-long exl-streams exl-codebooks \
  cache-agents cache-resume cache-long-prompt cache-idle-chats fair swap requests streams upstream structured tools autocomplete growth
for comparison; do
  if [[ -z ${IK_SERVER:-} && $comparison =~ ^(cpu-(single|streams|long)|exl-(short|streams|long)|shared-prefix|cache-agents|draft-edit|autocomplete)$ ]]; then
    echo "$comparison lacks the fastest peer, ik_llama.cpp: build it, and set IK_SERVER to the path of its llama-server"
  fi
  case $comparison in
  cpu-*) compare_cpu "$comparison" ;;
  exl-*) compare_exl "$comparison" ;;
  cache-*) compare_cache "$comparison" ;;
  draft-*) compare_draft "$comparison" ;;
  swap | requests | streams) CGO_ENABLED=0 go run ./integration/bench-operate "$comparison" ;;
  upstream) CGO_ENABLED=0 go run ./integration/bench-upstream ;;
  structured) in_test TestStructuredSpeed ;;
  tools)
    granite=$(published ibm-granite/granite-4.0-350m Q8_0)
    TACHO_BENCH_MODEL=$PWD/$granite in_test TestToolsBenchmark
    ;;
  autocomplete)
    granite=$(published ibm-granite/granite-4.0-350m Q8_0)
    TACHO_BENCH_MODEL=$PWD/$granite in_test TestAutocompleteBenchmark
    ;;
  fair)
    smol=$(published HuggingFaceTB/SmolLM2-135M-Instruct Q4_K_M)
    TACHO_BENCH_MODEL=$PWD/$smol in_test TestFairBenchmark
    ;;
  growth) in_test TestGrowth ;;
  *) compare "$comparison" ;;
  esac
done
