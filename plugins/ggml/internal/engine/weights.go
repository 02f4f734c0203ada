package engine

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"unsafe"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/internal/native"
)

// onOverwrite is called when a mapped file changes. It ends the process, so that the server loads the new file. Tests replace it.
var onOverwrite = native.Abort

// loadMetadata loads a model without its weights, which checks every tensor's name, type and shape, and reads the vocabulary.
func loadMetadata(path string) (llama.Model, error) { return loading{}.loadMetadata(path) }

func (l loading) loadMetadata(path string) (llama.Model, error) {
	params := llama.ModelDefaultParams()
	params.NoAlloc, params.LoadMode = 1, llama.LoadModeNone
	return placement{loading: l}.load(path, params)
}

// loadWeights memory-maps a model's files, so every computation with it must go through [withFileCheck].
func (p placement) loadWeights(path string, keys ...keyOverride) (llama.Model, *native.Watch, error) {
	watch, err := native.NewWatch(checkpoint.Parts(path), onOverwrite)
	if err != nil {
		return 0, nil, err
	}
	params := llama.ModelDefaultParams()
	if p.mlock {
		params.LoadMode = llama.LoadModeMmapMlock
	}
	if !p.repack {
		params.UseExtraBufts = 0
	}
	if keys != nil {
		var pinner runtime.Pinner
		defer pinner.Unpin()
		pinner.Pin(&keys[0])
		params.KvOverrides = uintptr(unsafe.Pointer(&keys[0]))
	}
	weights, err := p.load(path, params)
	if err != nil {
		watch.Close()
	}
	return weights, watch, err
}

// withFileCheck runs a step, and checks that the model's files are unchanged before and after it. A truncated file
// would crash the step, and a changed one would corrupt its result.
func withFileCheck[T any](watch *native.Watch, step func() (T, error)) (none T, _ error) {
	if err := watch.Check(); err != nil {
		return none, err
	}
	result, err := step()
	if err := watch.Check(); err != nil {
		return none, err
	}
	return result, err
}

// load calls libllama to load a model with this placement.
func (p placement) load(path string, params llama.ModelParams) (llama.Model, error) {
	if p.mtp {
		params.LoadMTP = 1
	}
	devices := slices.Concat(p.gpus, gpus{0})
	// Using the layer counts as the split gives each device exactly that many layers.
	shares := make([]float32, max(int(llama.MaxDevices()), len(p.layers)))
	params.NGpuLayers, params.TensorSplit = int32(p.offloaded()), &shares[0]
	for i, n := range p.layers {
		shares[i] = float32(n)
	}
	var overrides []llama.TensorBuftOverride
	for _, o := range p.overrides {
		converted, err := o.forLibrary(p.gpus)
		if err != nil {
			return 0, err
		}
		overrides = append(overrides, converted)
	}
	for block := range p.cpuExperts {
		overrides = append(overrides, llama.NewTensorBuftOverride(fmt.Sprintf(`^blk\.%d%s`, block, checkpoint.Experts)))
	}
	overrides = append(overrides, llama.TensorBuftOverride{})
	// libffi copies a struct that is passed by value and drops the pointer to it, so the parameters keep nothing alive.
	var pinner runtime.Pinner
	defer pinner.Unpin()
	pinner.Pin(&shares[0])
	pinner.Pin(&devices[0])
	pinner.Pin(&overrides[0])
	if err := cmp.Or(params.SetDevices(devices), params.SetTensorBufOverrides(overrides)); err != nil {
		return 0, err
	}
	weights, err := llama.ModelLoadFromFile(path, params)
	if err != nil {
		return 0, loadFailure("%s: llama.cpp cannot load it", path)
	}
	return weights, nil
}
