package embeddings

import (
	"github.com/tacho/tacho/api/internal/wire"
	"github.com/tacho/tacho/core/infer"
	"github.com/tacho/tacho/core/report"
)

type embeddingsReply struct {
	wire.List[embedding]
	cost
}

type embedding struct {
	Object string `json:"object"`
	Index  int    `json:"index"`
	// Embedding holds floats, or their bytes, which JSON writes in base64.
	Embedding any `json:"embedding"`
}

type rerankReply struct {
	ID      string   `json:"id"`
	Object  string   `json:"object"`
	Results []result `json:"results"`
	cost
}

type result struct {
	Index    int       `json:"index"`
	Score    float32   `json:"relevance_score"`
	Document *document `json:"document,omitempty"`
}

type document struct {
	Text string `json:"text"`
}

// cost ends both replies. It has only the model if the engine could not count.
type cost struct {
	Model   string          `json:"model"`
	Usage   *usage          `json:"usage,omitempty"`
	Timings *report.Timings `json:"timings,omitempty"`
}

type usage struct {
	PromptTokens int `json:"prompt_tokens"`
	TotalTokens  int `json:"total_tokens"`
}

func newCost(receipt infer.Receipt) cost {
	c := cost{Model: receipt.Model}
	if f := receipt.Figures; f.Known() {
		c.Usage, c.Timings = &usage{f.Prompt, f.Prompt}, f.Report()
	}
	return c
}
