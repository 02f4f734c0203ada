#!/bin/sh
# Usage: stage.sh PROGRAMS PREFIX
# Lays out an installation in PREFIX, with the programs of the folder PROGRAMS. Run it in the clone, after make build.
set -eu
umask 022
programs=$1 prefix=$2
doc=$prefix/share/doc/tacho

mkdir -p "$prefix/bin" "$doc/configs"
for program in tacho tacho-engine-exl tacho-engine-ggml tacho-engine-upstream; do
  install -m 755 "$programs/$program" "$prefix/bin"
done
install -m 644 README.md LICENSE "$doc"
cp -R docs "$doc"
# These are named one by one, as people keep their own configs and keys beside them.
for example in minimal.hcl several-models.hcl shared-server.hcl third-party-engine.hcl upstream.hcl \
  grafana-dashboard.json prometheus.yml prometheus-alerts.yml; do
  install -m 644 "configs/$example" "$doc/configs"
done

completion() {
  mkdir -p "$prefix/share/$2"
  bin/tacho completion "$1" >"$prefix/share/$2/$3"
}
completion bash bash-completion/completions tacho
completion zsh zsh/site-functions _tacho
completion fish fish/vendor_completions.d tacho.fish
