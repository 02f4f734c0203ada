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

// The weights are in one file, or in the shards that an index names.
const (
	WeightsFile = "model.safetensors"
	IndexFile   = "model.safetensors.index.json"
)

// mistralFile is a second copy of the weights under other names, which vLLM downloads into the same cache.
const mistralFile = "consolidated.safetensors"

// Weights is a folder's tensors, across its shards.
type Weights struct {
	// Path is the file to name when a tensor is missing: the only shard, or else the index or the folder.
	Path    string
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
	// Data holds the little-endian elements, as many as Shape says.
	Data *io.SectionReader
	// MXFP4 is set for a matrix that is stored so. Data then has its exact values, as BF16.
	MXFP4 *MXFP4
}

// findShards lists the weight files. If there are none yet, it assumes model.safetensors.
func (f *Folder) findShards() error {
	f.shards = []string{WeightsFile}
	if f.Has(WeightsFile) {
		return nil
	}
	if f.Has(IndexFile) {
		return f.readIndex()
	}
	entries, err := os.ReadDir(f.Dir)
	if err != nil {
		return FileError(f.Dir, err)
	}
	var found []string
	for _, e := range entries {
		if name := e.Name(); strings.HasSuffix(name, ".safetensors") && !strings.HasPrefix(name, ".") && name != mistralFile {
			found = append(found, name)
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
	if err := f.readOptional(IndexFile, &index); err != nil {
		return err
	}
	f.shards = slices.Compact(slices.Sorted(maps.Values(index.WeightMap)))
	if len(f.shards) == 0 {
		return Invalid(f.Path(IndexFile), "the weight_map is empty")
	}
	for _, name := range f.shards {
		if !filepath.IsLocal(name) {
			return Invalid(f.Path(IndexFile), "the shard %q is outside the folder", name)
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
		return nil, Invalid(f.Dir, "the weights are in PyTorch's format, and only safetensors are read")
	}
	if !f.HasWeights() && !f.Has(IndexFile) && f.Has(mistralFile) {
		return nil, Invalid(f.Path(WeightsFile), "missing, and %s cannot take its place: it is in Mistral's own layout", mistralFile)
	}
	if len(f.shards) == 1 {
		return OpenShard(f.Path(f.shards[0]))
	}
	w := &Weights{Path: f.Dir, Tensors: map[string]Tensor{}}
	if f.Has(IndexFile) {
		w.Path = f.Path(IndexFile)
	}
	for _, name := range f.shards {
		if err := w.add(f.Path(name)); err != nil {
			w.Close()
			return nil, err
		}
	}
	return w, nil
}

// OpenShard opens one safetensors file. The caller closes the result.
func OpenShard(path string) (*Weights, error) {
	w := &Weights{Path: path, Tensors: map[string]Tensor{}}
	if err := w.add(path); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

func (w *Weights) add(path string) error {
	head, err := Peek(path)
	if err != nil {
		return err
	}
	if len(head) > 8 && head[8] != '{' { // the header's length, then its JSON
		return Invalid(path, "not a safetensors file")
	}
	shard, err := safetensors.OpenForExtraction(path)
	if err != nil {
		return Invalid(path, "truncated or corrupt: %v", err)
	}
	w.shards = append(w.shards, shard)
	tensors, err := shard.ExtractAll()
	if err != nil {
		return Invalid(path, "%v", err)
	}
	for _, t := range tensors {
		if other, ok := w.Tensors[t.Name]; ok {
			return Invalid(path, "tensor %s is also in %s", t.Name, filepath.Base(other.Path))
		}
		shape := make([]int, len(t.Shape))
		for i, n := range t.Shape {
			shape[i] = int(n)
		}
		data, ok := t.Reader().(*io.SectionReader)
		if !ok {
			return Invalid(path, "tensor %s cannot be read in parts", t.Name)
		}
		w.Tensors[t.Name] = Tensor{Path: path, DType: t.Dtype, Shape: shape, Data: data}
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
