package engine

import (
	"context"
	"fmt"

	"github.com/hashicorp/go-hclog"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

func open(ctx context.Context, r sdk.OpenRequest) (sdk.Backend, error) {
	header, err := checkpoint.Inspect(r.Model.Source)
	if err != nil {
		return nil, err
	}
	o, err := readOptions(r.Model)
	if err != nil {
		return nil, err
	}
	return native.UnlessLost(func() (sdk.Backend, error) {
		if err := startLibrary(ctx, r, o); err != nil {
			return nil, err
		}
		if header.Encoder.Pooling != 0 {
			return loadEncoder(ctx, r, o)
		}
		return load(ctx, r, o)
	})
}

// load opens the model, and its draft model, once the library is running.
func load(ctx context.Context, r sdk.OpenRequest, o options) (sdk.Backend, error) {
	// This comes before a conversion, which can take minutes.
	devices, err := chooseGPUs(r.Model, o)
	if err != nil {
		return nil, err
	}
	path, header, err := prepare(ctx, r, r.Model.Source)
	if err != nil {
		return nil, err
	}
	var (
		draftPath   string
		draftHeader checkpoint.Header
	)
	if r.Model.Draft.Source.Path != "" {
		if draftPath, draftHeader, err = prepare(ctx, r, r.Model.Draft.Source); err != nil {
			return nil, fmt.Errorf("the draft model: %w", err)
		}
	}
	extra := findAddOns(r.Model.Source, o)
	extra.scratchDir = r.Dir
	at, sizes, ram, err := fit(r.Model, o, devices, header, draftHeader, extra)
	if err != nil {
		return nil, err
	}
	sizes.WarnIfUntrained(header.TrainedContext)
	info := describe(r.Model, header, sizes)
	extra.describe(&info)
	libraryLog.takeVRAM()
	var models []*model
	free := func() {
		for _, m := range models {
			m.free()
		}
	}
	config := sched.Config{Context: sizes.Context, Parallel: sizes.Parallel, Sampling: header.Sampling, NGram: r.Model.Draft.NGram}
	config.Store = native.Store(r.Model.Cache, modelFiles(path, extra))
	add := func(path string, a addOns, at placement) (*model, *sched.Vocab, error) {
		m, err := loadModel(path, a, at, sizes, o)
		if err != nil {
			return nil, nil, err
		}
		if models = append(models, m); info.Abilities.Draft && !m.limits.Rewinds {
			return nil, nil, sdk.Errorf(sdk.Unsupported, "%s: a recurrent model cannot take back a token, so remove the draft block", path)
		}
		hclog.Default().Info("loaded", "file", path, "kv_tokens", m.limits.Capacity)
		return m, readVocab(m.weights), nil
	}
	target, vocab, err := add(path, extra, at)
	if err == nil && draftPath != "" {
		if config.DraftModel, config.DraftVocab, err = add(draftPath, addOns{}, at.forDraft(draftHeader.Sizes)); err == nil {
			if err = vocab.CheckDraft(config.DraftVocab); err != nil {
				err = fmt.Errorf("the draft model %s: %w", draftPath, err)
			}
		}
	}
	if err != nil {
		free()
		return nil, err
	}
	vram := libraryLog.takeVRAM()
	if at.onGPU() {
		vram += addOns{projector: extra.projector}.bytes() // libmtmd does not log its weights as a buffer.
	}
	info.RAM, info.VRAM = sdk.Some(ram), sdk.Some(vram)
	if target.projector != nil {
		vocab.ReadImage = target.projector.Read
	}
	info.Device, info.Vocab = at.String(), vocab.Describe()
	info.Vocab.BOS, info.Vocab.EOS, info.Vocab.AddBOS = readMarks(target.weights)
	return native.NewBackend(info, target, vocab, config, free), nil
}

// prepare returns a source as a GGUF file, converting it if need be.
func prepare(ctx context.Context, r sdk.OpenRequest, source sdk.Source) (string, checkpoint.Header, error) {
	path, err := checkpoint.Prepare(ctx, source, r.Dir, r.Progress)
	if err != nil {
		return "", checkpoint.Header{}, err
	}
	header, err := checkpoint.Inspect(sdk.Source{Path: path})
	return path, header, err
}
