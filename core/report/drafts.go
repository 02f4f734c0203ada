package report

import (
	"time"

	"github.com/tacho/tacho/sdk"
)

// Drafts are the keys of `explain` on drafting. What is unknown is left out.
type Drafts struct {
	AcceptedFrom DraftSources `json:"draft_accepted_from,omitzero"`
	SavedMS      *float64     `json:"draft_saved_ms,omitempty"`
}

// DraftSources is [sdk.DraftCounts] as replies show it: only the sources that gave a token.
type DraftSources struct {
	NGram      int `json:"ngram,omitempty"`
	History    int `json:"history,omitempty"`
	Prediction int `json:"prediction,omitempty"`
	Grammar    int `json:"grammar,omitempty"`
	Model      int `json:"model,omitempty"`
	MTP        int `json:"mtp,omitempty"`
}

// fields returns the keys and values for the log line.
func (d Drafts) fields() (fields []any) {
	s := d.AcceptedFrom
	names := [...]string{"ngram", "history", "prediction", "grammar", "model", "mtp"}
	for i, n := range [len(names)]int{s.NGram, s.History, s.Prediction, s.Grammar, s.Model, s.MTP} {
		if n > 0 {
			fields = append(fields, "draft_from_"+names[i], n)
		}
	}
	return fields
}

func addDraftCounts(a, b sdk.DraftCounts) sdk.DraftCounts {
	return sdk.DraftCounts{
		NGram: a.NGram + b.NGram, History: a.History + b.History, Prediction: a.Prediction + b.Prediction,
		Grammar: a.Grammar + b.Grammar, Model: a.Model + b.Model, MTP: a.MTP + b.MTP,
	}
}

// draftSaved adds up the time that drafts saved the sequences, whose decoding took elapsed in all. Sequences that ran
// together saved the same seconds, so the sum is scaled down by their overlap. It is unknown if one of them drafted and
// gave no estimate.
func draftSaved(sequences []Sequence, elapsed time.Duration) (total sdk.Opt[time.Duration]) {
	var decoded time.Duration
	for _, s := range sequences {
		decoded += s.Timings.Decode.Or(0) - s.Timings.Recompute.Or(0)
		if saved, ok := s.Timings.DraftSaved.Get(); ok {
			total = sdk.Some(total.Or(0) + saved)
		} else if s.Usage.Drafted > 0 {
			return sdk.Opt[time.Duration]{}
		}
	}
	if saved, ok := total.Get(); ok && elapsed < decoded {
		return sdk.Some(time.Duration(float64(saved) * float64(elapsed) / float64(decoded)))
	}
	return total
}
