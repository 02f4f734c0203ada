// Package lora loads LoRA adapters into libllama, from GGUF files and PEFT folders. Start at [Check].
package lora

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hybridgroup/yzma/pkg/llama"
	"github.com/tacho/tacho/plugins/internal/format/gguf"

	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// File is an adapter as GGUF.
type File struct {
	path string
	// converted is the GGUF made from a PEFT folder, or nil. It is unlinked, so nothing is left of it however the process ends.
	converted *os.File
}

// Paths lists the files that an adapter is read from.
func Paths(path string) []string {
	if isFolder(path) {
		return []string{filepath.Join(path, ConfigFile), filepath.Join(path, WeightsFile)}
	}
	return []string{path}
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// Check verifies that an adapter fits a model, which may be loaded without weights. A PEFT folder is converted in
// scratchDir. If libllama refuses the adapter, the reason is in its log.
func Check(model llama.Model, path, scratchDir string) (_ *File, err error) {
	f := &File{path: path}
	defer func() {
		if err != nil {
			f.Close()
		}
	}()
	if isFolder(path) {
		err = f.convert(describe(model), scratchDir)
	} else {
		err = checkTensors(path)
	}
	if err != nil {
		return nil, err
	}
	adapter, err := f.Load(model)
	if err != nil {
		return nil, err
	}
	defer func() { _ = llama.AdapterLoraFree(adapter) }()
	if llama.AdapterGetAloraNInvocationTokens(adapter) > 0 {
		return nil, errors.New("activated adapters (aLoRA) are not supported")
	}
	return f, nil
}

func (f *File) convert(model base, scratchDir string) (err error) {
	if f.converted, err = os.CreateTemp(scratchDir, "adapter-*.gguf"); err != nil {
		return err
	}
	if err := os.Remove(f.converted.Name()); err != nil {
		return err
	}
	return convertPEFT(f.converted, f.path, model)
}

// checkTensors refuses trained norms, which libllama would leave out without a word.
func checkTensors(path string) error {
	if head, err := hf.Peek(path); err != nil {
		return err
	} else if !bytes.HasPrefix(head, []byte("GGUF")) {
		return errors.New("it is neither a GGUF file nor a PEFT folder")
	}
	file, err := gguf.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if file.KeyValue("general.type").String() != "adapter" {
		return nil // libllama refuses it, with a clear message.
	}
	for _, t := range file.TensorInfos() {
		if strings.HasSuffix(t.Name, "_norm.weight") {
			return fmt.Errorf("tensor %s is a trained norm, which llama.cpp cannot apply", t.Name)
		}
	}
	return nil
}

// Load attaches the adapter to a model, which frees it.
func (f *File) Load(model llama.Model) (llama.AdapterLora, error) {
	path := f.path
	if f.converted != nil {
		// On macOS, opening this path shares the descriptor's offset.
		path = fmt.Sprintf("/dev/fd/%d", f.converted.Fd())
		if _, err := f.converted.Seek(0, io.SeekStart); err != nil {
			return 0, err
		}
	}
	adapter, err := llama.AdapterLoraInit(model, path)
	if err != nil {
		return 0, errors.New("llama.cpp cannot load it for this model")
	}
	return adapter, nil
}

// Close does not affect what has been loaded.
func (f *File) Close() {
	if f.converted != nil {
		_ = f.converted.Close()
	}
}

func describe(model llama.Model) base {
	arch, _ := llama.ModelMetaValStr(model, "general.architecture")
	count := func(key string) int {
		text, _ := llama.ModelMetaValStr(model, arch+"."+key)
		n, _ := strconv.Atoi(text) // 0 if the model has no such key
		return n
	}
	return base{
		arch: arch, heads: int(llama.ModelNHead(model)), kvHeads: int(llama.ModelNHeadKV(model)), experts: count("expert_count") > 0,
		keyHeads: count("ssm.group_count"), valueHeads: count("ssm.time_step_rank"), stateSize: count("ssm.state_size"),
	}
}

var (
	// A repository is its name in a reference, and in the hub's cache once it is downloaded.
	reference = regexp.MustCompile(`^\w[\w.-]*/(\w[\w.-]*)[@:]`)
	download  = regexp.MustCompile(`/models--[^/]+?--([^/]+)/snapshots/[0-9a-f]{40}(/|$)`)
)

// Names names each adapter after its repository, folder or file, and numbers any duplicates.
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
