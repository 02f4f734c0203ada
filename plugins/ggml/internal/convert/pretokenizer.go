package convert

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tacho/tacho/plugins/ggml/internal/tokenizer"
	"github.com/tacho/tacho/plugins/internal/format/bpe"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/sdk"
)

const (
	contractions = `(?i:'s|'t|'re|'ve|'m|'ll|'d)`
	spaces       = `\s*[\r\n]+|\s+(?!\S)|\s+`
	lead         = `[^\r\n\p{L}\p{N}]?`
	upper        = `[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]`
	lower        = `[\p{Ll}\p{Lm}\p{Lo}\p{M}]`

	llama3Pattern = contractions + `|` + lead + `\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|` + spaces
	qwen2Pattern  = contractions + `|` + lead + `\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|` + spaces
	qwen35Pattern = contractions + `|` + lead + `[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|` + spaces
	o200kPattern  = lead + upper + `*` + lower + `+` + contractions + `?|` + lead + upper + `+` + lower + `*` + contractions + `?|` +
		`\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|` + spaces

	// keepMatches drops the rest, which changes nothing, as each pattern's matches cover any text.
	keepMatches = ", Removed, inverted"
	wholeWords  = ", ignore_merges"
)

// preTokenizer is one of libllama's built-in rules.
type preTokenizer struct {
	name string
	// exact is false where libllama only comes near the pattern: it knows the case of ASCII letters alone, and no marks.
	exact bool
}

func split(pattern string) string { return "Split(" + pattern + "), ByteLevel()" }

// preTokenizers is keyed by a byte-level pipeline, as describe spells it. Other programs go by the name alone, and a near
// miss would silently change their tokens, so only an exact match counts.
var preTokenizers = map[string]preTokenizer{
	"ByteLevel(regex)":                          {"gpt-2", true},
	"Digits(individual), ByteLevel(regex)":      {"smollm", true},
	split(llama3Pattern) + wholeWords:           {"llama-bpe", true},
	split(llama3Pattern):                        {"smaug-bpe", true},
	split(llama3Pattern + keepMatches):          {"dbrx", true},
	split(qwen2Pattern):                         {"qwen2", true},
	split(qwen35Pattern):                        {"qwen35", true},
	split(o200kPattern):                         {"gpt-4o", false},
	split(o200kPattern + keepMatches):           {"gpt-4o", false},
	split(o200kPattern) + wholeWords:            {"gpt-4o", false},
	split(tokenizer.TekkenPattern) + wholeWords: {"tekken", false},
}

// sourceTokenizer is a folder's tokenizer, and libllama's nearest to it.
type sourceTokenizer struct {
	*hf.Tokenizer
	pipeline *bpe.Pipeline
	model    string
	pre      preTokenizer
}

// readTokenizer makes every refusal that is the converter's own. It decodes no large table.
func readTokenizer(f *hf.Folder) (s sourceTokenizer, err error) {
	if s.Tokenizer, s.pipeline, err = bpe.Read(f); err != nil {
		return s, err
	}
	switch {
	case s.pipeline.ByteLevel:
		s.model, s.pre = "gpt2", preTokenizers[describe(s.Tokenizer)]
		if s.pre.name == "" {
			// Blaming the key "engine" passes on a model that names none.
			return s, &sdk.Error{Kind: sdk.Unsupported, Param: "engine", Message: fmt.Sprintf(
				"%s: llama.cpp has no pre-tokenizer like [%s]; use engine = \"exl\", or a GGUF file of this model", s.Path, describe(s.Tokenizer))}
		}
		if s.pre.name == "llama-bpe" && slices.ContainsFunc(s.Added, func(a hf.AddedToken) bool { return a.Content == hf.GLMStart }) {
			s.pre.name = "glm4"
		}
	case f.IsGemma4() && !s.pipeline.AddsSpace():
		s.model = "gemma4"
	default:
		s.model, s.pre.name = "llama", "default"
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
