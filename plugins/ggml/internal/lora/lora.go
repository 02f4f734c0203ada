// Package lora loads LoRA adapters into libllama, from GGUF files and PEFT folders. It is not public API.
package lora

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/internal/hf"
)

// Load attaches an adapter to a model, which frees it. A PEFT folder passes through a file in scratchDir.
// Where libllama refuses the adapter, the reason is in the log.
func Load(model llama.Model, path, scratchDir string) (llama.AdapterLora, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		converted, err := os.CreateTemp(scratchDir, "adapter-*.gguf")
		if err != nil {
			return 0, err
		}
		defer os.Remove(converted.Name())
		if err := errors.Join(convert(converted, path, describe(model)), converted.Close()); err != nil {
			return 0, err
		}
		path = converted.Name()
	}
	if head, err := hf.Peek(path); err != nil {
		return 0, err
	} else if !bytes.HasPrefix(head, []byte("GGUF")) {
		return 0, errors.New("it is neither a GGUF file nor a PEFT folder")
	}
	adapter, err := llama.AdapterLoraInit(model, path)
	if err != nil {
		return 0, errors.New("llama.cpp cannot load it for this model")
	}
	if llama.AdapterGetAloraNInvocationTokens(adapter) > 0 {
		return 0, errors.New("activated adapters (aLoRA) are not supported")
	}
	return adapter, nil
}

func describe(model llama.Model) base {
	arch, _ := llama.ModelMetaValStr(model, "general.architecture")
	return base{arch: arch, heads: int(llama.ModelNHead(model)), kvHeads: int(llama.ModelNHeadKV(model))}
}

var (
	// A repository is its name in a reference, and in the hub's cache once it is downloaded.
	reference = regexp.MustCompile(`^\w[\w.-]*/(\w[\w.-]*)[@:]`)
	download  = regexp.MustCompile(`/models--[^/]+?--([^/]+)/snapshots/[0-9a-f]{40}(/|$)`)
)

// Names calls each adapter after its repository, folder or file, and numbers those that would be alike.
func Names(sources []string) (names []string) {
	for _, source := range sources {
		stem := strings.TrimSuffix(filepath.Base(source), ".gguf")
		for _, pattern := range []*regexp.Regexp{reference, download} {
			if m := pattern.FindStringSubmatch(source); m != nil {
				stem = m[1]
			}
		}
		name := stem
		for n := 2; slices.Contains(names, name); n++ {
			name = fmt.Sprintf("%s-%d", stem, n)
		}
		names = append(names, name)
	}
	return names
}
