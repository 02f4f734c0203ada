#!/usr/bin/env bash
# Writes OUT/tacho-gpu.tar.xz, which checks both engines on a machine with a GPU, no Go and no network.
# `make gpu-bundle` runs it. Usage: pack.sh OUT TOKENIZER_REPOSITORY
set -euo pipefail
mkdir -p "${1:?name a folder, as in: make gpu-bundle OUT=DIR}"
archive=$(realpath "$1")/tacho-gpu.tar.xz limit=$((50 << 20))
cd "$(dirname "$0")/../.."
export CGO_ENABLED=0
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
bundle=$scratch/tacho-gpu
mkdir -p "$bundle"/{bin,tokenizer,runtime/usr/{bin,lib},stand-ins}

pack_programs() {
  local flags=(-tags nomsgpack -ldflags '-s -w') cuda=plugins/exl/internal/cuda
  go build "${flags[@]}" -o "$bundle/bin/" ./core/cmd/tacho ./plugins/{ggml,exl}/cmd/* ./plugins/exl/internal/cmd/random-model
  # These tests look for the emulator beside their source, which this makes a path from the bundle's root.
  go test -c -vet=off "${flags[@]}" -gcflags "./$cuda/cudatest=-trimpath=$PWD=>stand-ins" -o "$bundle/bin/" "./$cuda"
  cp -r --parents "$cuda"/{emulator,kernels} plugins/ggml/internal/testmodel/testdata/{build-gpu.sh,driver.c,gpu.c} "$bundle/stand-ins"
}

# The peer's tree is Debian's runtime and the tools, so Tacho and llama-server share one copy.
pack_runtime() {
  local trees=(.cache/peer/llama.cpp*-programs)
  tar -C "${trees[-1]}" -c --exclude gconv usr/lib/x86_64-linux-gnu usr/bin/llama-server | tar -C "$bundle/runtime" -x
}

# The source must be of the runtime's very version, since backends have no stable interface.
pack_ggml_source() {
  local libraries=("$bundle"/runtime/usr/lib/*/libggml-base.so.*.*.*) apt=$scratch/apt mirror
  local version=${libraries[0]##*.so.}
  local source=.cache/ggml_$version.orig.tar.gz
  if [ ! -e "$source" ]; then
    # shellcheck disable=SC2016 # apt fills these in.
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE) $(COMPONENT)' |
      awk -v suite="$(. /etc/os-release && echo "$VERSION_CODENAME")" '$2 == suite && $3 == "main" && !seen++ { print $1 }')
    mkdir -p "$apt"/{lists/partial,empty}
    echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] ${mirror:?apt names no Debian mirror} forky main" >"$apt/sources.list"
    printf '#clear APT::Update;\n#clear APT::Default-Release;\nAPT::Update::Error-Mode "any";\n' >"$apt/apt.conf"
    local private=(-qq -c "$apt/apt.conf" -o "Dir::Cache=$apt" -o "Dir::State::Lists=$apt/lists" -o Dir::State::status=/dev/null
      -o "Dir::Etc::SourceList=$apt/sources.list" -o "Dir::Etc::SourceParts=$apt/empty" -o "APT::Sandbox::User=$(id -un)")
    (cd "$apt" && apt-get "${private[@]}" update && apt-get "${private[@]}" source --tar-only ggml)
    [ -e "$apt/${source##*/}" ] || { echo "Debian testing no longer has the source of ggml $version" >&2 && exit 1; }
    mv "$apt/${source##*/}" "$source"
  fi
  mkdir "$bundle/ggml"
  tar -C "$bundle/ggml" -xf "$source" --strip-components 1 --exclude examples
  find "$bundle/ggml/src" -maxdepth 1 -type d -name 'ggml-*' ! -name ggml-cuda ! -name ggml-cpu -exec rm -r {} +
}

pack_programs
pack_runtime
pack_ggml_source
cp "$("$bundle/bin/tacho" pull "$2")"/tokenizer{,_config}.json "$bundle/tokenizer"
cp integration/gpu/*.py plugins/exl/internal/quantize/calibration/prose.txt LICENSE "$bundle"
git describe --always --dirty >"$bundle/VERSION"

tar -C "$scratch" -c --owner 0 --group 0 tacho-gpu | xz --x86 --lzma2=preset=4 -T0 >"$scratch/archive"
size=$(stat -c %s "$scratch/archive")
[ "$size" -lt "$limit" ] || { echo "the bundle takes $size bytes, and must stay under $limit" >&2 && exit 1; }
mv "$scratch/archive" "$archive"
echo "$archive: $((size >> 20)) MiB"
