package hf

import (
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ollama/ollama/fs/safetensors"
)

const (
	weightsFile = "model.safetensors"
	indexFile   = "model.safetensors.index.json"
)

// Weights is a folder's tensors, across its shards.
type Weights struct {
	Tensors map[string]Tensor
	shards  []io.Closer
}

// Tensor is a tensor on disk.
type Tensor struct {
	// Path is the shard that holds it.
	Path string
	// DType is safetensors' name for the element type, such as "BF16".
	DType string
	// Shape has the outermost dimension first.
	Shape []int
	// Data yields the little-endian elements, once.
	Data io.Reader
}

// findShards names the weight files. With no sign of any, it expects the usual one.
func (f *Folder) findShards() error {
	f.shards = []string{weightsFile}
	if f.Has(weightsFile) {
		return nil
	}
	if f.Has(indexFile) {
		return f.readIndex()
	}
	entries, err := os.ReadDir(f.Dir)
	if err != nil {
		return FileError(f.Dir, err)
	}
	var found []string
	for _, e := range entries {
		if strings.HasSuffix(e.Name(), ".safetensors") && !strings.HasPrefix(e.Name(), ".") {
			found = append(found, e.Name())
		}
	}
	if found != nil {
		f.shards = found
	}
	return nil
}

func (f *Folder) readIndex() error {
	var index struct {
		WeightMap map[string]string `json:"weight_map"`
	}
	if err := f.readOptional(indexFile, &index); err != nil {
		return err
	}
	f.shards = slices.Compact(slices.Sorted(maps.Values(index.WeightMap)))
	if len(f.shards) == 0 {
		return invalid(f.Path(indexFile), "the weight_map is empty")
	}
	for _, name := range f.shards {
		if !filepath.IsLocal(name) {
			return invalid(f.Path(indexFile), "the shard %q is outside the folder", name)
		}
	}
	return nil
}

// HasWeights reports whether every shard is there.
func (f *Folder) HasWeights() bool {
	return !slices.ContainsFunc(f.shards, func(name string) bool { return !f.Has(name) })
}

// Weights opens every shard and checks its header against its size. The caller closes the result.
func (f *Folder) Weights() (*Weights, error) {
	if !f.HasWeights() && (f.Has("pytorch_model.bin") || f.Has("pytorch_model.bin.index.json")) {
		return nil, invalid(f.Dir, "the weights are in PyTorch's format, and only safetensors are read")
	}
	w := &Weights{Tensors: map[string]Tensor{}}
	for _, name := range f.shards {
		if err := w.add(f.Path(name)); err != nil {
			w.Close()
			return nil, err
		}
	}
	return w, nil
}

func (w *Weights) add(path string) error {
	head, err := Peek(path)
	if err != nil {
		return err
	}
	if len(head) > 8 && head[8] != '{' { // the header's length, then its JSON
		return invalid(path, "not a safetensors file")
	}
	shard, err := safetensors.OpenForExtraction(path)
	if err != nil {
		return invalid(path, "truncated or corrupt: %v", err)
	}
	w.shards = append(w.shards, shard)
	tensors, err := shard.ExtractAll()
	if err != nil {
		return invalid(path, "%v", err)
	}
	for _, t := range tensors {
		if other, ok := w.Tensors[t.Name]; ok {
			return invalid(path, "tensor %s is also in %s", t.Name, filepath.Base(other.Path))
		}
		shape := make([]int, len(t.Shape))
		for i, n := range t.Shape {
			shape[i] = int(n)
		}
		w.Tensors[t.Name] = Tensor{Path: path, DType: t.Dtype, Shape: shape, Data: t.Reader()}
	}
	return nil
}

// Close closes the shards.
func (w *Weights) Close() error {
	var errs []error
	for _, shard := range w.shards {
		errs = append(errs, shard.Close())
	}
	return errors.Join(errs...)
}
