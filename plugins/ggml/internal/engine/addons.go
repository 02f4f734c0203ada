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

// addOns are the files that attach to a model. Before a load, they may be references to the hub.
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

// bytes is about the memory that they take.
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

// check sees whether they fit a model, which needs no weights. It converts the adapters that need it.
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

// attach comes before the context, whose sizes depend on what is attached.
func (m *model) attach(a addOns, side llama.GGMLBackendDevice) error {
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
	settings := vision.Settings{Threads: m.threads.Most(), GPU: side}
	var err error
	if m.projector, err = vision.Load(a.projector, m.weights, settings); err != nil {
		return a.projectorError(err)
	}
	hclog.Default().Info("reading images", "projector", a.projector)
	return nil
}

func adapterError(path string, err error) error {
	return sdk.Errorf(sdk.Invalid, "the adapter %s: %v", path, explained(err))
}

func (a addOns) projectorError(err error) error {
	return sdk.Errorf(sdk.Invalid, "the projector %s: %v (projector = %q serves text alone)", a.projector, explained(err), noProjector)
}
