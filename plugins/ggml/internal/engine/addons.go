package engine

import (
	"os"

	"github.com/hashicorp/go-hclog"
	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/ggml/internal/lora"
	"github.com/tacho/tacho/plugins/ggml/internal/vision"
	"github.com/tacho/tacho/sdk"
)

const noProjector = "none"

// addOns are a model's vision projector and LoRA adapters. Before a load, their paths may still be references to the hub.
type addOns struct {
	projector string
	adapters  []string
	// checked has the adapters that have passed check.
	checked []*lora.File
}

func findAddOns(source sdk.Source, o options) addOns {
	a := addOns{projector: o.Projector, adapters: o.Adapters}
	switch o.Projector {
	case noProjector:
		a.projector = ""
	case "":
		a.projector = checkpoint.Projector(source)
	}
	return a
}

func (a addOns) files() (paths []string) {
	if a.projector != "" {
		paths = append(paths, a.projector)
	}
	for _, path := range a.adapters {
		paths = append(paths, lora.Paths(path)...)
	}
	return paths
}

// bytes estimates the add-ons' memory from the sizes of their files.
func (a addOns) bytes() (total int64) {
	for _, path := range a.files() {
		if info, err := os.Stat(path); err == nil {
			total += info.Size()
		}
	}
	return total
}

func (a addOns) describe(info *sdk.Info) {
	info.Abilities.Images, info.Adapters = a.projector != "", lora.Names(a.adapters)
}

// check verifies that the add-ons fit a model, which may be loaded without weights. It converts PEFT adapters to GGUF.
func (a *addOns) check(weights llama.Model, scratchDir string) error {
	for _, path := range a.adapters {
		file, err := lora.Check(weights, path, scratchDir)
		if err != nil {
			return adapterError(path, err)
		}
		a.checked = append(a.checked, file)
	}
	if a.projector == "" {
		return nil
	}
	if err := vision.Check(a.projector, weights, logCallback()); err != nil {
		return a.projectorError(err)
	}
	libraryLog.take() // libmtmd logs the cancelled load as an error.
	return nil
}

func (a addOns) close() {
	for _, file := range a.checked {
		file.Close()
	}
}

// attach loads the add-ons. It must run before the context is created, since they affect its sizes.
func (m *model) attach(a addOns, auxDevice llama.GGMLBackendDevice) error {
	for i, file := range a.checked {
		adapter, err := file.Load(m.weights)
		if err != nil {
			return adapterError(a.adapters[i], err)
		}
		m.adapters = append(m.adapters, adapter)
	}
	if a.projector == "" {
		return nil
	}
	settings := vision.Settings{Threads: m.threads.Most(), GPU: auxDevice}
	var err error
	if m.projector, err = vision.Load(a.projector, m.weights, settings); err != nil {
		return a.projectorError(err)
	}
	hclog.Default().Info("reading images", "projector", a.projector)
	return nil
}

func adapterError(path string, err error) error {
	return sdk.Errorf(sdk.Invalid, "the adapter %s: %v", path, withLibraryLog(err))
}

func (a addOns) projectorError(err error) error {
	return sdk.Errorf(sdk.Invalid, "the projector %s: %v (projector = %q serves text alone)", a.projector, withLibraryLog(err), noProjector)
}
