package sdk

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestCheckResult(t *testing.T) {
	good := Result{
		Usage:   Usage{Prompt: 9, Cached: Some(9), Completion: 5, Reasoning: Some(5), Drafted: 3, Accepted: 3, AcceptedFrom: DraftCounts{NGram: 1, MTP: 2}},
		Timings: Timings{Queue: Some(time.Duration(0)), Prefill: Some(time.Hour), Decode: Some(time.Second), DraftSaved: Some(-time.Second), DecodeTokens: 5},
	}
	for _, r := range []Result{good, {}, {Timings: Timings{Prefill: Some(time.Second), Outside: true}}} {
		require.NoError(t, r.Check())
	}
	require.Zero(t, testing.AllocsPerRun(10, func() { _ = good.Check() }), "it runs for every delta")

	for message, spoil := range map[string]func(*Result){
		"-1 prompt tokens is a negative":      func(r *Result) { r.Usage.Prompt = -1 },
		"-1 cached tokens is a negative":      func(r *Result) { r.Usage.Cached = Some(-1) },
		"completion tokens is more than":      func(r *Result) { r.Usage.Completion = math.MaxInt },
		"10 cached tokens is more than the 9": func(r *Result) { r.Usage.Cached = Some(10) },
		"6 reasoning tokens is more than":     func(r *Result) { r.Usage.Reasoning = Some(6) },
		"4 accepted tokens is more than":      func(r *Result) { r.Usage.Accepted = 4 },
		"{NGram:2 History:0 Prediction:0 Grammar:0 Model:0 MTP:2}, are not parts of the 3": func(r *Result) {
			r.Usage.AcceptedFrom = DraftCounts{NGram: 2, MTP: 2}
		},
		"History:-1":                   func(r *Result) { r.Usage.AcceptedFrom.History = -1 },
		"cannot have saved -2s":        func(r *Result) { r.Timings.DraftSaved = Some(-2 * time.Second) },
		"cannot have saved 1h":         func(r *Result) { r.Timings.DraftSaved = Some(time.Hour) },
		"6 decode tokens is more than": func(r *Result) { r.Timings.DecodeTokens = 6 },
		"no prompt tokens":             func(r *Result) { r.Usage = Usage{Completion: 5} },
		"queue time of -1s":            func(r *Result) { r.Timings.Queue = Some(-time.Second) },
		"decode time of":               func(r *Result) { r.Timings.Decode = Some(time.Duration(math.MaxInt64)) },
	} {
		r := good
		spoil(&r)
		require.ErrorContains(t, r.Check(), message)
	}
}
