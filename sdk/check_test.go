package sdk

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestCheckResult(t *testing.T) {
	good := Result{
		Usage:   Usage{Prompt: 9, Cached: Some(9), Completion: 5, Reasoning: Some(5), Drafted: 3, Accepted: 3},
		Timings: Timings{Queue: Some(time.Duration(0)), Prefill: Some(time.Hour), DecodeTokens: 5},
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
		"6 decode tokens is more than":        func(r *Result) { r.Timings.DecodeTokens = 6 },
		"no prompt tokens":                    func(r *Result) { r.Usage = Usage{Completion: 5} },
		"queue time of -1s":                   func(r *Result) { r.Timings.Queue = Some(-time.Second) },
		"decode time of":                      func(r *Result) { r.Timings.Decode = Some(time.Duration(math.MaxInt64)) },
	} {
		r := good
		spoil(&r)
		require.ErrorContains(t, r.Check(), message)
	}
}
