package engine

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/ggml/internal/testmodel"
	"github.com/tacho/tacho/plugins/internal/draft/headtest"
	"github.com/tacho/tacho/plugins/internal/native"
	"github.com/tacho/tacho/plugins/internal/sched"
	"github.com/tacho/tacho/sdk"
)

// headCase is a tiny model and a kind of head.
type headCase struct{ model, kind string }

func (c headCase) String() string { return c.model + "," + c.kind }

// spec leaves an MTP head to be found.
func (c headCase) spec(t *testing.T, changes ...testmodel.Change) sdk.ModelSpec {
	model, head := testmodel.Headed(t, c.model, c.kind, changes...)
	spec := sdk.ModelSpec{Source: sdk.Source{Path: model}, Context: 512, Parallel: 3}
	if c.kind == testmodel.EAGLE3 || c.kind == testmodel.DFlash {
		spec.Draft.Source.Path = head
	}
	return spec
}

// kindsOfHead has a case for each way in which a head is driven.
var kindsOfHead = []headCase{
	{"qwen35-dense", testmodel.MTPInside}, {"glm4moe-moe", testmodel.MTPBeside}, {"step35", testmodel.MTPInside},
	{"gemma4-dense", testmodel.MTPBeside}, {"llama-dense", testmodel.EAGLE3}, {"qwen35-dense", testmodel.DFlash},
}

// openHeaded loads a model as a server would. The head is nil if the model serves without one.
func openHeaded(t *testing.T, spec sdk.ModelSpec) (_ sdk.Backend, h *headed) {
	native.WrapModel = func(m sched.Model) sched.Model {
		h, _ = m.(*headed)
		return m
	}
	defer func() { native.WrapModel = nil }()
	b, err := openSpec(t, spec)
	require.NoError(t, err)
	return b, h
}

// loadHeaded is for a test that takes the idle scheduler's place.
func loadHeaded(t *testing.T, spec sdk.ModelSpec) *headed {
	_, h := openHeaded(t, spec)
	require.NotNil(t, h)
	return h
}

// uncut has its sequences rolled back by checkpoints, in place of being cut.
type uncut struct{ *headed }

func (u uncut) Limits() sched.Limits {
	limits := u.limits
	limits.SlidingWindow = true
	return limits
}

func requireFollows(t *testing.T, spec sdk.ModelSpec) {
	h := loadHeaded(t, spec)
	tolerance := 1e-3
	if !h.hook.AllAttention() {
		tolerance = 0.02
	}
	headtest.Check(t, headtest.Subject{Model: uncut{h}, Head: h, Vocabulary: testmodel.VocabSize, Tolerance: tolerance})
	if h.limits.Rewinds && !h.limits.SlidingWindow {
		// A cut among the tokens that the head has read loses the state of one.
		headtest.Check(t, headtest.Subject{Model: h, Head: h, Vocabulary: testmodel.VocabSize, Tolerance: 0.05})
	}
}

func TestAHeadFollowsItsSequences(t *testing.T) {
	for _, c := range kindsOfHead {
		t.Run(c.String(), func(t *testing.T) { requireFollows(t, c.spec(t)) })
	}
}
