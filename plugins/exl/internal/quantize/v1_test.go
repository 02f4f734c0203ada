package quantize

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

// The first release quantized testdata/v1 from one layer of seeded noise, with --bits 2.5 --head-bits 3.
// testdata/v1.json has the logits that it gave after a text. Never write either again.
func TestTheFirstReleasesCheckpointOpensWhole(t *testing.T) {
	var want struct {
		Text   string
		Tokens []int32
		Logits []float32
	}
	require.NoError(t, json.Unmarshal([]byte(read(t, "testdata/v1.json")), &want))
	require.Equal(t, want.Tokens, tokenize(t, "testdata/v1", want.Text))
	all := logits(t, "testdata/v1", want.Tokens)
	require.InDeltaSlice(t, want.Logits, all[len(all)-vocabSize:], 0.03)
}
