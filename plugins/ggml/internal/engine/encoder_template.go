package engine

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/ggml/internal/tokenizer"
	"github.com/tacho/tacho/sdk"
)

const queryField, documentField = "{query}", "{document}"

// rerankTemplate returns the prompt in which a decoder such as Qwen3-Reranker judges a document. It returns "" for a
// cross-encoder.
func rerankTemplate(weights llama.Model) string { return llama.ModelChatTemplate(weights, "rerank") }

func lacksRerankFields(template string) bool {
	return template != "" && (!strings.Contains(template, queryField) || !strings.Contains(template, documentField))
}

// templatePairer returns a pairer that fills in the rerank template. The template is split at its control tokens first,
// so that no query or document can produce one. The text between them is encoded in one piece, as in training, so a
// document's first word includes the space before it.
func templatePairer(weights llama.Model, corrections *tokenizer.Corrections) pairer {
	vocab := readVocab(weights, corrections)
	vocab.use(weights)
	template := cutAtControls(rerankTemplate(weights), vocab.Describe().Control)
	return func(query string) func(string) []int32 {
		return func(document string) []int32 {
			prompt, fields := slices.Clone(template), strings.NewReplacer(queryField, query, documentField, document)
			for i := range prompt {
				prompt[i].Text = fields.Replace(prompt[i].Text)
			}
			ids, _ := vocab.Tokenize(context.Background(), prompt) // Text and the model's own control tokens cannot fail.
			return ids
		}
	}
}

func cutAtControls(text string, controls []string) (prompt sdk.Prompt) {
	var patterns []string
	for _, control := range slices.SortedFunc(slices.Values(controls), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		if strings.Contains(text, control) {
			patterns = append(patterns, regexp.QuoteMeta(control))
		}
	}
	done := 0
	for _, at := range regexp.MustCompile(strings.Join(patterns, "|")).FindAllStringIndex(text, -1) {
		if at[0] < at[1] {
			prompt, done = append(prompt, sdk.Part{Text: text[done:at[0]]}, sdk.Part{Control: text[at[0]:at[1]]}), at[1]
		}
	}
	return append(prompt, sdk.Part{Text: text[done:]})
}
