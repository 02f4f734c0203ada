// Package hf reads a model folder in the layout of Hugging Face transformers: its configuration, chat template,
// tokenizer and safetensors weights. It depends on no engine. Start at [Open]. [Writer] writes safetensors.
//
// Every error from reading is an [*sdk.Error] that begins with the path at fault.
package hf

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tacho/tacho/sdk"
)

// The files that every folder has.
const (
	ConfigFile    = "config.json"
	TokenizerFile = "tokenizer.json"
)

// Folder holds the contents of a model's small files: everything but the tokenizer and the weights.
type Folder struct {
	Dir string
	// Architecture is the transformers class, such as "LlamaForCausalLM".
	Architecture string
	// Quantization names the method of a checkpoint that is already quantized, such as "EXL3".
	Quantization string
	// ChatTemplate is empty if the model has none.
	ChatTemplate string
	// Sampling holds the defaults of generation_config.json.
	Sampling sdk.Sampling

	config          []byte
	tokenIDs        tokenIDs
	tokenizerConfig tokenizerConfig
	read            []string // the small files that were found
	shards          []string
}

// Open reads the small files of a folder, or of the folder that holds a .safetensors file.
// It reads neither the tokenizer nor the weights, which need not be there yet.
func Open(path string) (*Folder, error) {
	f := &Folder{Dir: path}
	var named string
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		f.Dir, named = filepath.Dir(path), filepath.Base(path)
	}
	for _, read := range []func() error{f.readConfig, f.readGeneration, f.readTokenizerConfig, f.findShards, f.findQuantization} {
		if err := read(); err != nil {
			return nil, err
		}
	}
	if named != "" && !slices.Contains(f.shards, named) {
		f.shards = []string{named}
	}
	return f, nil
}

// Path returns the path of one of the folder's files.
func (f *Folder) Path(name string) string { return filepath.Join(f.Dir, name) }

// Has reports whether the folder holds that file. A broken link counts, so that reading it names the fault.
func (f *Folder) Has(name string) bool {
	_, err := os.Lstat(f.Path(name))
	return err == nil
}

// Files names all that this package reads: the small files it found, the tokenizer and the weights.
func (f *Folder) Files() []string {
	return slices.Concat(f.read, f.tokenizerFiles(), f.shards)
}

// Paths returns the paths of [Folder.Files].
func (f *Folder) Paths() []string {
	paths := f.Files()
	for i, name := range paths {
		paths[i] = f.Path(name)
	}
	return paths
}

// Name is the model's name: that of its repository in the Hugging Face cache, or else of its folder.
func (f *Folder) Name() string {
	parent := filepath.Dir(f.Dir)
	repo := strings.SplitN(filepath.Base(filepath.Dir(parent)), "--", 3) // models--org--name/snapshots/commit
	if filepath.Base(parent) == "snapshots" && repo[0] == "models" {
		return repo[len(repo)-1]
	}
	return filepath.Base(f.Dir)
}

// readOptional decodes a JSON file if the folder has it.
func (f *Folder) readOptional(name string, dst any) error {
	if !f.Has(name) {
		return nil
	}
	f.read = append(f.read, name)
	return ReadJSON(f.Path(name), dst)
}
