# shellcheck shell=bash
# The part of bench.sh that measures drafts. Tacho has no draft block, but in draft-model.

# random_head FILE writes a model of Qwen3.5-0.8B's shape in Q4_K_M, with an MTP head that is never right.
random_head() {
  local smol folder=.cache/heads/qwen35-0.8b-random f16
  smol=$(bin/tacho pull HuggingFaceTB/SmolLM2-135M-Instruct)
  integration/get-converter.sh
  mkdir -p .cache/heads
  once $folder .cache/venv/converter/bin/python integration/python/qwen35_random.py "$smol"
  f16=$(once $folder-F16.gguf convert $folder --outfile)
  .cache/peer/bin/llama-quantize "$f16" "$1" Q4_K_M
  rm -r $folder "$f16"
}

# against_plain NAME compares Tacho with itself, where drafts can gain little. It needs a subshell, for keep_up.
against_plain() {
  context=512 parallel=8
  keep_up
  drafting_tacho && label=plain tacho
  DROP_BELOW=0 measure "$1" prose,prose-streams,streams
}

# docs/reference/bench.md names the other flags that were tried.
edit_peers() {
  local spec
  both_attentions --spec-type ngram-simple --spec-ngram-simple-size-n 3 --spec-ngram-simple-size-m 11
  llama --spec-type ngram-mod --spec-ngram-mod-n-match 4 --spec-ngram-mod-n-min 1 --spec-ngram-mod-n-max 11 -fa on
  for spec in suffix:n_max=15,n_min=1,p_min=0.3,suffix_min_match_len=2 ngram-simple:n_max=15,ngram_size_n=3,ngram_size_m=15; do
    ik --spec-type $spec -fa on && ik --spec-type $spec -rtr -fa on
  done
  ik --spec-type suffix:n_max=31,n_min=1,p_min=0.3,suffix_min_match_len=2 -fa on
  ik --spec-type suffix:n_max=7,n_min=1,p_min=0.3,suffix_min_match_len=2 -rtr -fa off
}

compare_draft() {
  local servers=() model context=1024 parallel=1 small smol=HuggingFaceTB/SmolLM2-1.7B-Instruct
  case $1 in
  draft-tools) model=$(published ibm-granite/granite-4.0-350m Q8_0) ;;
  draft-head | draft-hybrid) model=$(once .cache/heads/qwen35-0.8b-random-Q4_K_M.gguf random_head) ;;
  draft-schema | draft-edit | draft-prose | draft-model) model=$(published $smol Q4_K_M) ;;
  *) echo "unknown comparison: $1" >&2 && exit 2 ;;
  esac
  case $1 in
  draft-schema) TACHO_BENCH_MODEL=$PWD/$model in_test TestSchemaDraftsBenchmark ;;
  draft-tools) TACHO_BENCH_MODEL=$PWD/$model in_test TestToolDraftsBenchmark ;;
  draft-hybrid) TACHO_BENCH_MODEL=$PWD/$model in_test TestHybridSpeed ;;
  draft-prose | draft-head) (against_plain "$1") ;;
  draft-edit)
    drafting_tacho && edit_peers
    measure "$1" edit
    ;;
  draft-model)
    small=$(gguf 135M)
    drafting_tacho --set "draft.source=$small" && llama -fa off
    llama --spec-type draft-simple -md "$small" --spec-draft-n-max 3 -fa off
    llama --spec-type draft-simple -md "$small" --spec-draft-n-max 15 --spec-draft-p-min 0.6 -fa on
    measure "$1" prose
    ;;
  esac
}
