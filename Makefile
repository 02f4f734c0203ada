export GOTOOLCHAIN := go1.27.3

MODEL ?= ibm-granite/granite-4.0-350m
# The tests' recorded token ids and logits come from this commit.
TEST_MODEL := HuggingFaceTB/SmolLM2-135M-Instruct@12fd25f77366fa6b3b4b768ec3050bf629380bac
CACHE := $(CURDIR)/.cache
TOOLS := $(CACHE)/tools
DEBIAN := $(shell grep -s '^ID=debian' /etc/os-release)
# This leaves out gin's MessagePack codec, which is unused and slow to compile.
TAGS := nomsgpack

.PHONY: build run install dist quick test test-full test-runtime test-isa test-containers soak fuzz lint buf bench peer converter gpu-bundle generate clean

build:
	CGO_ENABLED=0 go build -tags $(TAGS) -o bin/ ./core/cmd/tacho $(wildcard ./plugins/*/cmd/*)

run: build
	bin/tacho serve "$(MODEL)"

# Not every shell expands the ~ of PREFIX=~/.local.
PREFIX ?= /usr/local
install: build
	configs/package/stage.sh bin "$(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))"

DIST ?= dist
PLATFORMS ?= linux/amd64 linux/arm64 darwin/arm64
DIST_FLAGS ?= -trimpath -ldflags=-s
dist: build
	for platform in $(PLATFORMS); do configs/package/pack.sh "$(DIST)" $$platform $(DIST_FLAGS) || exit; done

# From cold, testing is mostly compiling. So vet is left to lint, the vast client SDKs are compiled without inlining or
# debug information, and only test-full runs the race detector on the packages that it makes minutes slower.
TESTED = go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./... | grep -Ev '/integration(/compat)?$$'
HEAVY := /core/cmd/|/plugins/(ggml|exl)/|/integration/
QUICK_SDKS := $(foreach owner,openai anthropics,'-gcflags=github.com/$(owner)/...=-l -dwarf=false')
# SQLite would take minutes to compile with the race detector, and is not ours to check. Its small driver stays
# instrumented, or the linker might keep an uninstrumented sync.Map for everyone, which shows as false races.
RACE := -race '-gcflags=modernc.org/...=-race=false -d=checkptr=0' '-gcflags=modernc.org/sqlite=-d=checkptr=0'
# CI puts .ci/go-test here, which also fails on a test that skips unexpectedly.
GO_TEST ?= go test
INTEGRATE = CGO_ENABLED=0 $(GO_TEST) -vet=off $(QUICK_SDKS) -count=1 -tags $(TAGS),$(FULL)

# The server's own packages, in process and on fake engines. It needs no model.
quick:
	$(GO_TEST) -vet=off $(RACE) -tags $(TAGS) $$($(TESTED) | grep -E '/(api|core)(/|$$)' | grep -Ev '$(HEAVY)')

# Tests name their runtime, so that they call no host but its own.
test test-full soak fuzz: export TACHO_GGML_RUNTIME ?= $(if $(DEBIAN),debian,prebuilt)
test-full: FULL := full
test-full: converter test-runtime $(if $(and $(DEBIAN),$(filter x86_64,$(shell uname -m))),test-isa)
test test-full: build $(if $(DEBIAN),peer)
	TACHO_TEST_MODEL=$$(bin/tacho pull $(TEST_MODEL)) && export TACHO_TEST_MODEL && \
	$(GO_TEST) -vet=off $(RACE) -tags $(TAGS) $$($(TESTED) | grep -Ev '$(HEAVY)') && \
	$(if $(FULL),,CGO_ENABLED=0) $(GO_TEST) -vet=off $(if $(FULL),$(RACE)) -tags $(TAGS) $$($(TESTED) | grep -E '$(HEAVY)') && \
	$(INTEGRATE) -parallel 4 -timeout 120m ./integration $(if $(FULL),./plugins/exl/internal/cpu ./plugins/exl/internal/cuda/... ./plugins/exl/internal/engine ./plugins/exl/internal/quantize ./plugins/ggml/internal/engine ./plugins/ggml/internal/checkpoint)

# What touches llama.cpp, on the libraries in the folder RUNTIME. By default that is a build of a newer version than Debian's.
# llama-server and the tiny models stay Debian's, and 1.0.0 computes some of those differently, and cannot load minimax-m3.
RUNTIME_TESTS := ^Test(APrefix|Drafts)/^ggml$$|^Test(Encoders|ImagesThrough|PEFTAdapters)|^TestArchitectures$$/^(llama|gemma4|mamba2|qwen35)-
test-runtime: build $(if $(DEBIAN),peer)
	$(if $(RUNTIME),,integration/build-runtime.sh "$(CACHE)/own-runtime")
	export TACHO_GGML_RUNTIME="$(or $(RUNTIME),$(CACHE)/own-runtime/lib)" && \
	TACHO_TEST_MODEL=$$(bin/tacho pull $(TEST_MODEL)) && export TACHO_TEST_MODEL && \
	CGO_ENABLED=0 go test -vet=off -count=1 -tags $(TAGS) -skip '/minimax-m3' ./plugins/ggml/... && \
	$(INTEGRATE) -parallel 4 -timeout 30m ./integration -run '$(RUNTIME_TESTS)'

# The kernels, on emulated processors. The second lacks AVX-512, so it refuses an instruction of that in an AVX-VNNI kernel.
EMULATE = CGO_ENABLED=0 go test -vet=off -count=1 -short -timeout 60m -tags emulated -exec '"$(CURDIR)/integration/emulate/run.sh"'
CPU_KERNELS = $$(go list ./plugins/internal/cpu/... | grep -v /generate)
test-isa:
	EMULATED_CPU=sapphire_rapids $(EMULATE) $(CPU_KERNELS) ./plugins/exl/internal/kernel
	EMULATED_CPU=arrow_lake $(EMULATE) $(CPU_KERNELS)

# The Containerfile's steps and the .deb, in a bare Debian root. It needs root and debootstrap.
test-containers: FULL := full
test-containers: build
	TACHO_TEST_MODEL=$$(bin/tacho pull $(TEST_MODEL)) $(INTEGRATE) -timeout 40m ./integration -v -run '^TestContainers$$'

# make test runs a short one, with the seed 1.
SEED ?= $(shell date +%s)
soak: build
	TACHO_TEST_MODEL=$$(bin/tacho pull $(TEST_MODEL)) $(INTEGRATE) -timeout 40m \
		./integration -v -run '^TestSoak$$' -soak.requests 10000 -soak.kills 100 -soak.seed $(SEED)

# FUZZ picks among the targets, and FUZZTIME is the time for each.
fuzz:
	CGO_ENABLED=0 integration/fuzz.sh '$(FUZZ)'

lint: $(TOOLS)/golangci-lint $(TOOLS)/python/bin/mypy
	CGO_ENABLED=0 go vet $(QUICK_SDKS) -tags $(TAGS),full ./...
	CGO_ENABLED=0 go test -vet=off -count=1 ./integration/compat
	CGO_ENABLED=0 GOFLAGS="$$(go env GOFLAGS) $(QUICK_SDKS)" "$(TOOLS)/golangci-lint" run --build-tags $(TAGS),full
	"$(TOOLS)/python/bin/ruff" check
	"$(TOOLS)/python/bin/ruff" format --check $$(git ls-files '*.py')
	"$(TOOLS)/python/bin/mypy" --strict --ignore-missing-imports $$(git ls-files '*.py' | grep -v /test_)

$(TOOLS)/golangci-lint:
	CGO_ENABLED=0 GOBIN="$(TOOLS)" go install -ldflags=-s github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

$(TOOLS)/python/bin/mypy:
	python3 -m venv "$(TOOLS)/python"
	"$(TOOLS)/python/bin/pip" install --quiet ruff==0.17.8 mypy==2.5.0

# Its makers' wheel installs in seconds, where building it takes minutes.
buf: $(TOOLS)/python/bin/buf
$(TOOLS)/python/bin/buf: | $(TOOLS)/python/bin/mypy
	"$(TOOLS)/python/bin/pip" install --quiet buf-bin==1.75.0

# BENCH picks among the benchmarks in integration/bench/main.go.
bench: build peer
	CGO_ENABLED=0 go run ./integration/bench $(BENCH)

# llama.cpp's own tools, on the same library as the Debian runtime.
peer:
	CGO_ENABLED=0 go run ./plugins/ggml/internal/cmd/install-peer "$(CACHE)/peer"

# Tests of several packages share its Python environment, and would race to make it.
converter:
	integration/get-converter.sh

# What docs/internals/gpu-bundle.md takes to a machine with a GPU.
gpu-bundle: peer
	integration/gpu/pack.sh "$(OUT)" $(TEST_MODEL)

# The CUDA kernels need micromamba, which installs their compilers.
generate: buf
	GOBIN="$(TOOLS)" go install google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12
	GOBIN="$(TOOLS)" go install google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2
	cd sdk/proto && PATH="$(TOOLS):$$PATH" "$(TOOLS)/python/bin/buf" generate
	go generate ./plugins/...

clean:
	rm -rf bin dist .cache
