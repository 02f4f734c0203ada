package convert

import (
	"slices"
	"strings"

	"github.com/tacho/tacho/plugins/ggml/internal/tokenizer"
	"github.com/tacho/tacho/plugins/internal/format/bpe"
	"github.com/tacho/tacho/plugins/internal/format/hf"
)

const (
	contractions = `(?i:'s|'t|'re|'ve|'m|'ll|'d)`
	spaces       = `\s*[\r\n]+|\s+(?!\S)|\s+`
	lead         = `[^\r\n\p{L}\p{N}]?`

	llama3Pattern = contractions + `|` + lead + `\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|` + spaces
	qwen2Pattern  = contractions + `|` + lead + `\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|` + spaces
	qwen35Pattern = contractions + `|` + lead + `[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|` + spaces

	// keepMatches is a Split that drops unmatched text. That changes nothing, since each pattern here matches all of any text.
	keepMatches = ", Removed, inverted"
	wholeWords  = ", ignore_merges"
)

func split(pattern string) string { return "Split(" + pattern + "), ByteLevel()" }

// preTokenizers maps a byte-level pipeline, as describe writes it, to libllama's name for it. Only an exact match
// counts: other programs go by the name alone, so an approximation would silently change their tokens.
var preTokenizers = map[string]string{
	"ByteLevel(regex)":                          "gpt-2",
	"Digits(individual), ByteLevel(regex)":      "smollm",
	split(llama3Pattern) + wholeWords:           "llama-bpe",
	split(llama3Pattern):                        "smaug-bpe",
	split(llama3Pattern + keepMatches):          "dbrx",
	split(qwen2Pattern):                         "qwen2",
	split(qwen35Pattern):                        "qwen35",
	split(tokenizer.O200KPattern):               "gpt-4o",
	split(tokenizer.O200KPattern + keepMatches): "gpt-4o",
	split(tokenizer.O200KPattern) + wholeWords:  "gpt-4o",
	split(tokenizer.TekkenPattern) + wholeWords: "tekken",
}

// sourceTokenizer is a folder's tokenizer, with the names of libllama's closest equivalent.
type sourceTokenizer struct {
	*hf.Tokenizer
	pipeline *bpe.Pipeline
	model    string
	pre      string
}

// readTokenizer reads a folder's tokenizer, and refuses one that cannot be converted. It does not decode the large tables.
func readTokenizer(f *hf.Folder) (s sourceTokenizer, err error) {
	if s.Tokenizer, s.pipeline, err = bpe.Read(f); err != nil {
		return s, err
	}
	switch {
	case s.pipeline.ByteLevel:
		s.model, s.pre = "gpt2", preTokenizers[describe(s.Tokenizer)]
		if s.pre == "" {
			return s, hf.Unsupported(s.Path, "llama.cpp has no pre-tokenizer like [%s]", describe(s.Tokenizer))
		}
		if s.pre == "llama-bpe" && slices.ContainsFunc(s.Added, func(a hf.AddedToken) bool { return a.Content == hf.GLMStart }) {
			s.pre = "glm4"
		}
	case f.IsGemma4() && !s.pipeline.AddsSpace():
		s.model = "gemma4"
	default:
		s.model, s.pre = "llama", "default"
	}
	return s, nil
}

// describe spells out all that decides how a normalized text is cut before its pieces are merged.
func describe(t *hf.Tokenizer) string {
	var parts []string
	for _, s := range t.PreTokenizer.Flatten() {
		var args []string
		switch s.Type {
		case "ByteLevel":
			args = append(when(s.UseRegex == nil || *s.UseRegex, "regex"), when(s.AddPrefixSpace, "prefix space")...)
		case "Digits":
			args = when(s.IndividualDigits, "individual")
		case "Split":
			args = append(args, s.Pattern.Regex)
			args = append(args, when(s.Behavior != "Isolated", s.Behavior)...)
			args = append(args, when(s.Invert, "inverted")...)
		}
		parts = append(parts, s.Type+"("+strings.Join(args, ", ")+")")
	}
	parts = append(parts, when(t.Model.IgnoreMerges, "ignore_merges")...)
	return strings.Join(parts, ", ")
}

func when(condition bool, word string) []string {
	if condition {
		return []string{word}
	}
	return nil
}
