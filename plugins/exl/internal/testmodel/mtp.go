package testmodel

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/draft"
	"github.com/tacho/tacho/plugins/internal/sched"
)

// Drafting is a model that may have an MTP head.
type Drafting interface {
	sched.Model
	Drafter() draft.Head
}

// DraftLogits returns the logits of a model's MTP head after the given draft.
func DraftLogits(t testing.TB, m Drafting, s sched.Seq, run []int32) []float32 {
	t.Helper()
	rows, err := m.Drafter().Predict([]draft.HeadSpan{{Seq: s, Tokens: run}})
	require.NoError(t, err)
	require.True(t, rows[0].Logits != nil || rows[0].Fetch != nil, "the head drafted nothing")
	logits, err := rows[0].Whole()
	require.NoError(t, err)
	return slices.Clone(logits)
}

// MTPError returns the largest difference between the head's logits and the recorded ones. The model's cache must be empty.
func MTPError(t testing.TB, m Drafting, r Reference) (worst float64) {
	computed := 0
	for _, want := range r.Logits {
		if computed <= want.Position {
			_, err := m.Step([]sched.Span{{Tokens: r.Tokens[computed : want.Position+1]}})
			require.NoError(t, err)
			computed = want.Position + 1
		}
		got := DraftLogits(t, m, 0, r.Tokens[computed:][:want.Depth])
		for i, id := range want.IDs {
			worst = max(worst, math.Abs(float64(got[id]-want.Values[i])))
		}
	}
	t.Logf("the head's logits differ by at most %.4f", worst)
	require.Positive(t, worst)
	return worst
}
