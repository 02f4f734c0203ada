package sched

import (
	"github.com/tacho/tacho/plugins/internal/sample"
	"github.com/tacho/tacho/sdk"
)

const maxPenaltyWindow = 1 << 20

// Params are the request keys that the scheduler reads, for an engine's [sdk.Plugin].
var Params = sdk.Schema{
	{
		Name: "repeat_last_n", Type: sdk.TypeInt, Min: sdk.Some(-1.0), Max: sdk.Some[float64](maxPenaltyWindow),
		Doc: "How many of the latest tokens repeat_penalty looks at; -1 is all. Default 64.",
	},
	{Name: "cache_prompt", Type: sdk.TypeBool, Doc: "False computes the whole prompt anew. Default true."},
	{
		Name: "max_draft", Type: sdk.TypeInt, Min: sdk.Some(0.0), Max: sdk.Some(1024.0),
		Doc: "The most draft tokens in one step; 0 turns speculation off. Default: as many as pay.",
	},
}

type params struct {
	RepeatLastN int  `json:"repeat_last_n"`
	CachePrompt bool `json:"cache_prompt"`
	MaxDraft    int  `json:"max_draft"`
}

// readParams fills in what a request left out.
func (s *Scheduler) readParams(r *sdk.Request) (params, sample.Settings, error) {
	settings := sample.Resolve(r.Sampling, s.config.Sampling)
	p := params{RepeatLastN: settings.RepeatWindow, CachePrompt: true, MaxDraft: maxDraft}
	if err := r.Extra.Decode(&p); err != nil {
		return p, settings, sdk.Errorf(sdk.Invalid, "%v", err)
	}
	settings.RepeatWindow = p.RepeatLastN
	if r.IgnoreEOS {
		settings.Banned = s.vocab.ends
	}
	for id := range settings.Bias {
		if err := s.vocab.check(id); err != nil {
			return p, settings, err
		}
	}
	return p, settings, nil
}
