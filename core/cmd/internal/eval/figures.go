package eval

import (
	"fmt"
	"io"
	"math"
	"text/tabwriter"

	"github.com/tacho/tacho/sdk"
)

// Figures are one model's results. docs/reference/eval.md defines them.
type Figures struct {
	Model      string  `json:"model"`
	Engine     string  `json:"engine"`
	Context    int     `json:"context"`
	Tokens     int     `json:"tokens"`
	Perplexity float64 `json:"perplexity"`
	// Comparison is nil without a reference.
	*Comparison
}

// Comparison is how far a model is from the reference.
type Comparison struct {
	KLDivergence        float64 `json:"kl_divergence"`
	Top1Agreement       float64 `json:"top1_agreement"`
	Reference           string  `json:"reference"`
	ReferenceEngine     string  `json:"reference_engine"`
	ReferencePerplexity float64 `json:"reference_perplexity"`
}

// sums are a model's totals over the tokens so far.
type sums struct{ tokens, nll, divergence, agreed float64 }

func (s *sums) add(scored sdk.Scored) {
	s.tokens++
	s.nll -= scored.Logprob
}

func (s *sums) perplexity() float64 { return math.Exp(s.nll / s.tokens) }

// compare takes the model's distribution for one token, and the reference's.
func (s *sums) compare(model []float32, reference *baseline) {
	var divergence float64
	for id, p := range reference.probabilities {
		if p > 0 {
			divergence += p * float64(reference.logprobs[id]-model[id])
		}
	}
	s.divergence += divergence
	if argmax(model) == reference.argmax {
		s.agreed++
	}
}

// baseline is the reference's distribution for one token, with the work that all models share done once.
type baseline struct {
	logprobs      []float32
	probabilities []float64
	argmax        int
}

func (b *baseline) set(logprobs []float32) {
	b.logprobs, b.argmax, b.probabilities = logprobs, argmax(logprobs), b.probabilities[:0]
	for _, logprob := range logprobs {
		b.probabilities = append(b.probabilities, math.Exp(float64(logprob)))
	}
}

func argmax(logprobs []float32) (id int) {
	best := logprobs[0]
	for i, logprob := range logprobs {
		if logprob > best {
			id, best = i, logprob
		}
	}
	return id
}

// WriteTable prints the figures of one evaluation for a reader.
func WriteTable(w io.Writer, all []Figures) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	text := "model\tengine\ttokens\tperplexity"
	if f := all[0]; f.Comparison != nil {
		text += fmt.Sprintf("\tKL divergence\ttop-1 agreement\n%s\t%s\t%d\t%.4f\treference\t",
			f.Reference, f.ReferenceEngine, f.Tokens, f.ReferencePerplexity)
	}
	for _, f := range all {
		text += fmt.Sprintf("\n%s\t%s\t%d\t%.4f", f.Model, f.Engine, f.Tokens, f.Perplexity)
		if f.Comparison != nil {
			text += fmt.Sprintf("\t%.6f\t%.1f%%", f.KLDivergence, 100*f.Top1Agreement)
		}
	}
	if _, err := fmt.Fprintln(table, text); err != nil {
		return err
	}
	return table.Flush()
}
