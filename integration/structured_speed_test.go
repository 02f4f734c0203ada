package integration

import (
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// TestStructuredSpeed is a benchmark: it prints constrained decoding's speed as a share of free decoding's, with no drafts.
func TestStructuredSpeed(t *testing.T) {
	if os.Getenv("TACHO_BENCH") == "" {
		t.Skip("make bench BENCH=structured runs it")
	}
	const rounds, tokens = 7, 128
	// The array is too long to end, so that every reply has the same number of tokens.
	const people = `{"type":"array","minItems":100,"items":{"type":"object","properties":{
		"name":{"type":"string","maxLength":40},"age":{"type":"integer","minimum":0,"maximum":120},"born":{"type":"string","format":"date"},
		"role":{"enum":["cook","porter"]},"about":{"type":"string"}},"required":["name","age","born","role","about"],"additionalProperties":false}}`
	s := onGGML.serveSource(t, modelFolder(t)+":Q4_0", "context=512", "draft.ngram=false")
	rate := func(seed int, keys object) float64 {
		a := s.ok(t, chatRoute, object{"messages": user("List some people as JSON."), "max_tokens": tokens, "ignore_eos": true, "seed": seed}.with(keys))
		require.Equal(t, tokens, a.count(t, "usage.completion_tokens"))
		return a.last("timings.predicted_per_second").Num
	}
	rate(0, nil)
	var ratios []float64
	for seed := range rounds {
		free, constrained := rate(seed, nil), rate(seed, object{"response_format": strictFormat(people)})
		t.Logf("free %.1f, constrained %.1f tokens/s", free, constrained)
		ratios = append(ratios, constrained/free)
	}
	slices.Sort(ratios)
	t.Logf("constrained / free: median %.3f, from %.3f to %.3f", ratios[rounds/2], ratios[0], ratios[rounds-1])
}
