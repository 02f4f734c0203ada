package convert

import (
	"strings"

	"github.com/tacho/tacho/plugins/ggml/internal/tokenizer"
	"github.com/tacho/tacho/plugins/internal/format/bpe"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/sdk"
)

const (
	llama3Pattern = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
	llama3Split   = "Split(" + llama3Pattern + ")"
	// dbrxSplit keeps the pattern's matches and drops the rest, which is the same, as they cover any text.
	dbrxSplit   = "Split(" + llama3Pattern + ", Removed, inverted)"
	tekkenSplit = "Split(" + tokenizer.TekkenPattern + ")"
)

// preTokenizers gives libllama's name for a pipeline, as describe spells it. libllama has the rules
// built in, and a near miss would silently change the tokens, so only an exact match counts.
var preTokenizers = map[string]string{
	"ByteLevel(regex)":                           "gpt-2",
	"Digits(individual), ByteLevel(regex)":       "smollm",
	llama3Split + ", ByteLevel(), ignore_merges": "llama-bpe",
	llama3Split + ", ByteLevel()":                "smaug-bpe",
	dbrxSplit + ", ByteLevel()":                  "dbrx",
	tekkenSplit + ", ByteLevel(), ignore_merges": "tekken",
}

// readTokenizer returns the folder's tokenizer, and libllama's name for the way it splits text.
func readTokenizer(f *hf.Folder) (t *hf.Tokenizer, pre string, err error) {
	const sentencePiece = "%s: cannot convert a SentencePiece vocabulary, only byte-level BPE; use a GGUF file of this model, or try engine = \"exl\""
	if !f.Has(hf.TokenizerFile) && f.Has("tokenizer.model") {
		return nil, "", sdk.Errorf(sdk.Unsupported, sentencePiece, f.Path("tokenizer.model"))
	}
	if t, err = f.Tokenizer(); err != nil {
		return nil, "", err
	}
	path := f.Path(hf.TokenizerFile)
	switch {
	case t.Model.ByteFallback:
		return nil, "", leaveToEXL(t, sdk.Errorf(sdk.Unsupported, sentencePiece, path))
	case t.Model.Type != "BPE":
		return nil, "", hf.Unsupported(path, "cannot convert a tokenizer of type %q, only byte-level BPE", t.Model.Type)
	}
	pre, ok := preTokenizers[describe(t)]
	if !ok {
		return nil, "", leaveToEXL(t, sdk.Errorf(sdk.Unsupported, "%s: unrecognised pre-tokenizer [%s]; use a GGUF file of this model", path, describe(t)))
	}
	return t, pre, nil
}

// leaveToEXL blames the key "engine" if exl can run the tokenizer, which passes on a model that names none.
func leaveToEXL(t *hf.Tokenizer, refusal *sdk.Error) error {
	if _, err := bpe.ReadPipeline(t); err == nil {
		refusal.Param = "engine"
	}
	return refusal
}

// describe spells out all that decides how a text is cut before its pieces are merged.
func describe(t *hf.Tokenizer) string {
	var parts []string
	for _, s := range t.Normalizer.Flatten() {
		parts = append(parts, s.Type)
	}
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
	parts = append(parts, when(t.Model.Prefix+t.Model.Suffix != "", "word affixes")...)
	return strings.Join(parts, ", ")
}

func when(condition bool, word string) []string {
	if condition {
		return []string{word}
	}
	return nil
}
