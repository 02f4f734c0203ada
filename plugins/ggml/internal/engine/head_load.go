package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/go-hclog"
	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/checkpoint"
	"github.com/tacho/tacho/plugins/ggml/internal/head"
	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

// forHead places a whole head on the auxiliary device. The model's devices stay in the list, since the head may read
// their tensors.
func (p placement) forHead(blocks int) placement {
	at := placement{loading: p.loading}
	if at.mtp = true; !p.onGPU() {
		return at
	}
	if at.gpus = slices.Clone(p.gpus); !slices.Contains(at.gpus, p.auxDevice) {
		at.gpus = append(at.gpus, p.auxDevice)
	}
	at.layers = make([]int, len(at.gpus))
	at.layers[slices.Index(at.gpus, p.auxDevice)] = blocks + 1
	return at
}

// loadHead attaches a head to a model whose sequences are empty. After an error, the model can only be freed.
func loadHead(m *model, from headSource, layers int, at placement, s native.Sizes, o options) (_ *modelWithHead, err error) {
	h := &modelWithHead{model: m}
	defer func() {
		if err != nil {
			h.freeHead()
			err = from.wrap(err)
		}
	}()
	if !m.limits.CanTruncate && m.limits.Rollback == 0 {
		return nil, sdk.Errorf(sdk.Unavailable, "there is no memory to roll back its draft tokens")
	}
	weights := m.weights
	if from.Head.Standalone {
		at = at.forHead(len(from.Sizes.Layers))
		if h.ownWeights, h.ownWatch, err = at.loadWeights(from.path); err != nil {
			return nil, err
		}
		weights = h.ownWeights
	}
	if llama.ModelNEmbdOut(weights) != llama.ModelNEmbdOut(m.weights) && from.Head.Kind.IsMTP() {
		return nil, errors.New("its states are not as wide as the model's")
	}
	params := o.headParams(m, from.Head)
	// A head gets its model's sliding-window cache, even if none of its own blocks has a window.
	window := max(int(llama.ModelNSWA(weights)), from.Head.Window())
	config := head.Config{
		Head: from.Head, Target: m.context, Layers: layers, End: m.end, Intact: h.intact, Windowed: window > 0,
		Failed: func(err error) {
			hclog.Default().Warn("the head has lost track of a sequence", "cause", withLibraryLog(err))
		},
	}
	// A fork needs its own copy in two cases. libllama never reuses a shared cell of a sliding window. And a head with
	// sparse attention has an empty recurrent state, which cannot be truncated while it is shared.
	config.Unshared = config.Windowed && window*m.limits.Sequences+int(params.NUbatch) < int(params.NCtx) || from.Head.Sizes.Sparse.Pool > 0
	for range from.Head.Chain {
		h.hooks = append(h.hooks, o.hook(&params, at))
		context, err := newContext(weights, params)
		if err != nil {
			return nil, loadFailure("no context of %d tokens can be made", s.KVTokens)
		}
		h.contexts = append(h.contexts, context)
	}
	config.Contexts, config.Hooks = h.contexts, h.hooks
	head.ExposeStates(m.context, from.Head, layers)
	if h.head, err = head.New(config); err != nil {
		return nil, err
	}
	m.decoded = h.head.Append
	m.layout += fmt.Sprintln("head 1", from.Head.Kind, from.Head.Standalone, h.hooks[0] != nil)
	libraryLog.resetComputeBuffers() // Exposing hidden states changes the graph, so libllama replaces its compute buffers.
	return h, h.warmUp()
}

func (o options) headParams(m *model, h checkpoint.Head) llama.ContextParams {
	if !h.Kind.IsMTP() {
		o = o.forDraft()
	}
	params := o.contextParams(m.threads.Most())
	params.CtxOther, params.KVUnified, params.SwaFull = m.context, 1, 0
	params.NCtx, params.NSeqMax, params.NOutputsMax = llama.NCtx(m.context), uint32(m.limits.Sequences), uint32(m.limits.Sequences)
	batch := max(checkpoint.DraftHeadBatch, m.limits.Sequences)
	if h.Kind == checkpoint.MTP {
		batch = m.microBatch
	}
	if params.NBatch, params.NUbatch = uint32(batch), uint32(batch); h.Kind.IsMTP() {
		params.CtxType = llama.ContextTypeMTP
	} else {
		params.NOutputsMax = uint32(batch)
	}
	if h.Kind == checkpoint.DFlash && !h.Causal {
		params.AttentionType = llama.AttentionTypeNonCausal
	}
	return params
}

// warmUp drafts once with each of the head's networks, which checks them and pages their weights in.
func (h *modelWithHead) warmUp() error {
	defer h.Truncate(0, 0)
	if _, err := h.Step([]sched.Span{{Tokens: []int32{0, 0}, Rows: 1}}); err != nil {
		return err
	}
	for n := range h.contexts {
		if rows, err := h.Predict([]draft.HeadSpan{{Tokens: make([]int32, n+1)}}); err != nil {
			return err
		} else if rows[0].Logits == nil {
			return withLibraryLog(errors.New("it drafts no token"))
		}
	}
	for _, context := range append(h.contexts, h.context) {
		h.releaseLogitsOf(context)
	}
	return nil
}
