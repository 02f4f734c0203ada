// Package eval is "tacho eval". It measures perplexity, and KL divergence from a reference model, through [sdk.Scorer].
// Start at [Evaluation.Run].
package eval

import (
	"context"
	"iter"
	"slices"

	"github.com/tacho/tacho/sdk"
)

// Evaluation is a text, and the models that are to predict it.
type Evaluation struct {
	Text string
	// Context is the size of a window in tokens, at least 2.
	Context int
	Models  []Model
	// Reference may be nil.
	Reference *Model
	// Progress is told the tokens scored, before the first window and after each.
	Progress func(done, total int)
}

// Run returns each model's figures.
func (e Evaluation) Run(ctx context.Context) ([]Figures, error) {
	all := e.Models
	if e.Reference != nil {
		all = slices.Concat([]Model{*e.Reference}, all)
	}
	windows, err := e.prepare(ctx, all)
	if err != nil {
		return nil, err
	}
	done, total, totals := 0, 0, make([]sums, len(all))
	for _, window := range windows {
		total += len(window) - 1
	}
	e.Progress(done, total)
	for _, window := range windows {
		if err := e.score(ctx, all, window, totals); err != nil {
			return nil, err
		}
		done += len(window) - 1
		e.Progress(done, total)
	}
	var figures []Figures
	for i, s := range totals[len(all)-len(e.Models):] {
		f := Figures{Model: e.Models[i].Name, Engine: e.Models[i].Engine, Context: e.Context, Tokens: total, Perplexity: s.perplexity()}
		if e.Reference != nil {
			f.Comparison = &Comparison{
				// Rounding can leave the sum for two nearly equal models just below 0.
				KLDivergence: max(s.divergence/s.tokens, 0), Top1Agreement: s.agreed / s.tokens,
				Reference: e.Reference.Name, ReferenceEngine: e.Reference.Engine, ReferencePerplexity: totals[0].perplexity(),
			}
		}
		figures = append(figures, f)
	}
	return figures, nil
}

// prepare cuts the text with the first model's tokenizer, so that all of them score the same ids.
func (e Evaluation) prepare(ctx context.Context, all []Model) ([][]int32, error) {
	for _, m := range all {
		if err := m.check(); err != nil {
			return nil, err
		}
	}
	windows, err := cut(ctx, all[0], e.Text, e.Context)
	if err != nil {
		return nil, err
	}
	for _, m := range all[1:] {
		if err := checkVocabulary(ctx, m, all[0], windows); err != nil {
			return nil, err
		}
	}
	return windows, nil
}

// score reads the models' streams in lockstep, so that only one distribution of each is in memory.
func (e Evaluation) score(ctx context.Context, all []Model, window []int32, totals []sums) error {
	var streams []func() (sdk.Scored, error, bool)
	for _, m := range all {
		next, stop := iter.Pull2(m.scores(ctx, window, sdk.Scoring{Distribution: e.Reference != nil}))
		defer stop()
		streams = append(streams, next)
	}
	var reference baseline
	for range len(window) - 1 {
		for i, next := range streams {
			scored, err, _ := next()
			if err != nil {
				return err
			}
			switch totals[i].add(scored); {
			case e.Reference == nil:
			case i == 0:
				reference.set(scored.Distribution)
			default:
				totals[i].compare(scored.Distribution, &reference)
			}
		}
	}
	return nil
}
