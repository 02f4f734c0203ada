export GOTOOLCHAIN := go1.27.3

MODEL ?= HuggingFaceTB/SmolLM2-360M-Instruct
TEST_MODEL := HuggingFaceTB/SmolLM2-135M-Instruct
CACHE := $(CURDIR)/.cache
TOOLS := $(CACHE)/tools

# Tests and benchmarks keep their runtime and converted models apart from the user's.
TEST_ENV = export TACHO_GGML_RUNTIME="$${TACHO_GGML_RUNTIME:-debian}" TACHO_TEST_DATA_DIR="$(CACHE)/data"

.PHONY: build run test test-full peer lint generate bench clean

build:
	CGO_ENABLED=0 go build -tags nomsgpack -o bin/ ./core/cmd/tacho ./plugins/ggml/cmd/tacho-engine-ggml

run: build
	bin/tacho serve "$(MODEL)"

# llama.cpp's own tools, on the same library as the Debian runtime.
peer:
	CGO_ENABLED=0 go run ./plugins/ggml/internal/cmd/install-peer "$(CACHE)/peer"

generate:
	GOBIN="$(TOOLS)" go install github.com/bufbuild/buf/cmd/buf@v1.75.0
	GOBIN="$(TOOLS)" go install google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12
	GOBIN="$(TOOLS)" go install google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2
	cd sdk/proto && PATH="$(TOOLS):$$PATH" buf generate

clean:
	rm -rf bin .cache
