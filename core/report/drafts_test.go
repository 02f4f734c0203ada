package report

import (
	"bytes"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/sdk"
)

// drafting decodes for a second, after that long in the queue.
func drafting(queue int, from sdk.DraftCounts, saved sdk.Opt[time.Duration]) Sequence {
	s := sequence(queue, 50, 1000, 51)
	s.Usage.Drafted, s.Usage.Accepted, s.Usage.AcceptedFrom, s.Timings.DraftSaved = 40, 30, from, saved
	s.Shown = &Explain{Cause: FirstSeen}
	return s
}

func TestExplainingDrafts(t *testing.T) {
	var unknown sdk.Opt[time.Duration]
	all := sdk.DraftCounts{NGram: 1, History: 2, Prediction: 3, Grammar: 4, Model: 5, MTP: 6}
	head, plain := drafting(0, sdk.DraftCounts{MTP: 30}, ms(600)), with(sequence(0, 50, 1000, 51), repeat)
	for name, c := range map[string]struct {
		sequences []Sequence
		want      string
	}{
		"an engine that cannot tell": {[]Sequence{drafting(0, sdk.DraftCounts{}, unknown)}, ``},
		"a cost":                     {[]Sequence{drafting(0, sdk.DraftCounts{}, ms(-7))}, `"draft_saved_ms":-7`},
		"choices in turn": {[]Sequence{drafting(0, all, ms(600)), with(drafting(2000, all, ms(-200)), repeat)},
			`"draft_accepted_from":{"ngram":2,"history":4,"prediction":6,"grammar":8,"model":10,"mtp":12},"draft_saved_ms":400`},
		"choices together":          {[]Sequence{head, with(head, repeat)}, `"draft_accepted_from":{"mtp":60},"draft_saved_ms":600`},
		"a choice with no drafts":   {[]Sequence{head, plain}, `"draft_accepted_from":{"mtp":30},"draft_saved_ms":300`},
		"a choice with no estimate": {[]Sequence{head, drafting(0, sdk.DraftCounts{}, unknown)}, `"draft_accepted_from":{"mtp":30}`},
	} {
		t.Run(name, func(t *testing.T) {
			var r Reporter
			requireJSON(t, "{"+c.want+"}", r.ForClient(Combine(c.sequences)).Shown.Drafts)
			r.HideCache.Store(true)
			requireJSON(t, "{}", r.ForClient(Combine(c.sequences)).Shown.Drafts)
		})
	}
}

func TestDraftsInTheLog(t *testing.T) {
	var log bytes.Buffer
	r := Reporter{Log: hclog.New(&hclog.LoggerOptions{Output: &log}), Metrics: NewMetrics()}
	f := Combine([]Sequence{drafting(0, sdk.DraftCounts{History: 2, MTP: 28}, ms(-7))})
	r.Finish(Record{Figures: f, Explain: f.explain(f.Shown), Arrived: time.Now()})
	require.Contains(t, log.String(), "cause=first_seen draft_from_history=2 draft_from_mtp=28 draft_saved_ms=-7 ")
}
