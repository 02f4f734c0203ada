package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/tacho/tacho/plugins/exl/internal/checkpoint"
	"github.com/tacho/tacho/plugins/exl/internal/cpu"
	"github.com/tacho/tacho/plugins/exl/internal/tokenizer"
	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/vocab"
	"github.com/tacho/tacho/sdk"
)

// prepared is a load that has passed every check, and has yet to allocate memory.
type prepared struct {
	config cpu.Config
	gpus   []int
	// sources has the model, and then its draft model if it has one.
	sources  []source
	identity prefix.Identity
}

func prepare(ctx context.Context, r sdk.OpenRequest, files native.Files) (_ native.Prepared, err error) {
	p := &prepared{}
	defer func() {
		if err != nil {
			p.Close()
		}
	}()
	if p.config, err = configure(r.Model); err != nil {
		return nil, err
	}
	if p.gpus, err = chooseGPUs(r.Model.Devices); err != nil {
		return nil, err
	}
	target, err := openSource(r.Model.Source, files)
	if err != nil {
		return nil, err
	}
	p.sources = []source{target}
	if err := target.chooseMTP(r.Model.Draft); err != nil {
		return nil, err
	}
	if r.Model.Draft.Source.Path != "" {
		draft, err := openSource(r.Model.Draft.Source, files)
		if err != nil {
			return nil, fmt.Errorf("the draft model: %w", err)
		}
		p.sources = append(p.sources, draft)
		draft.Model.DropMTP(nil)
		if err := target.vocab.CheckDraft(draft.vocab); err != nil {
			return nil, fmt.Errorf("the draft model %s: %w", draft.Dir, err)
		}
	}
	if err := checkGPUs(p.gpus); err != nil {
		return nil, err
	}
	p.identity, err = native.Identify(ctx, r, target.Paths())
	return p, err
}

// Close implements [native.Prepared].
func (p *prepared) Close() {
	for _, s := range p.sources {
		s.weights.Close()
	}
}

// source is a model whose files have all been checked, and whose weights are not yet read.
type source struct {
	*checkpoint.Checkpoint
	weights   *checkpoint.Weights
	vocab     *vocab.Vocab
	vocabInfo sdk.Vocab
}

func openSource(from sdk.Source, files native.Files) (s source, err error) {
	// The list of files comes from the small files. So open the checkpoint again after recording the list, until it no
	// longer changes.
	for recorded := []string(nil); ; files.Add(recorded...) {
		if s.Checkpoint, err = openCheckpoint(from); err != nil {
			return s, err
		}
		if slices.Equal(recorded, s.Paths()) {
			break
		}
		recorded = s.Paths()
	}
	if s.weights, err = s.Weights(); err != nil {
		return s, err
	}
	if s.vocab, s.vocabInfo, err = tokenizer.Load(s.Folder, s.Model.Vocab); err != nil {
		s.weights.Close()
	}
	return s, err
}
