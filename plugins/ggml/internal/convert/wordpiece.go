package convert

import (
	"fmt"
	"strings"

	"github.com/tacho/tacho/plugins/ggml/internal/tokenizer"
	"github.com/tacho/tacho/plugins/ggml/internal/wordpiece"
	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// wordPiece holds the settings of a BERT's vocabulary that come from files other than tokenizer.json.
type wordPiece struct {
	tokenTypes int
	lowercase  bool
}

// metadata returns the tokenizer.* keys for a model with size embeddings. With twice, the vocabulary is doubled for the
// second token type.
func (w *wordPiece) metadata(f *hf.Folder, size int, twice bool) (gguf.Metadata, error) {
	t, err := f.Tokenizer()
	if err != nil {
		return nil, err
	}
	path, n := t.Path, t.Normalizer
	switch {
	case t.Model.Type != "WordPiece":
		return nil, hf.Unsupported(path, "cannot convert a BERT whose tokenizer is of type %q, only WordPiece", t.Model.Type)
	case n == nil || n.Type != "BertNormalizer" || describe(t) != "BertPreTokenizer()" || !n.CleanText || !n.Chinese ||
		t.Model.Prefix != "##" || t.Model.Suffix != "" || t.Model.LongestWord != wordpiece.LongestWord:
		return nil, hf.Unsupported(path, "the tokenizer differs from BERT's in more than case and accents")
	}
	tokens, ids, err := t.Tokens(size)
	if err != nil {
		return nil, err
	}
	texts, types, err := spellPieces(path, tokens)
	if err != nil {
		return nil, err
	}
	for id := 0; twice && id < size; id++ {
		texts, types = append(texts, fmt.Sprintf("[SECOND %d]", id)), append(types, tokenizer.Unused)
	}
	if err := checkSpellings(path, texts); err != nil {
		return nil, err
	}
	stripAccents := n.Lowercase
	if n.StripAccents != nil {
		stripAccents = *n.StripAccents
	}
	meta := gguf.Metadata{
		"tokenizer.ggml.model":            "bert",
		"tokenizer.ggml.tokens":           texts,
		"tokenizer.ggml.token_type":       types,
		"tokenizer.ggml.token_type_count": uint32(w.tokenTypes),
		wordpiece.LowercaseKey:            n.Lowercase || w.lowercase,
		wordpiece.StripAccentsKey:         stripAccents,
		// With these, llama-server too writes a pair as [CLS] A [SEP] B [SEP].
		"tokenizer.ggml.add_bos_token": true,
		"tokenizer.ggml.add_eos_token": true,
		"tokenizer.ggml.add_sep_token": false,
	}
	for _, mark := range [][2]string{{"bos", "[CLS]"}, {"eos", "[SEP]"}, {"seperator", "[SEP]"}, {"unknown", t.Model.Unknown}} { //nolint:misspell // GGUF's own.
		id, ok := ids[mark[1]]
		if !ok {
			return nil, hf.Unsupported(path, "the vocabulary has no %q", mark[1])
		}
		meta["tokenizer.ggml."+mark[0]+"_token_id"] = uint32(id)
	}
	return meta, nil
}

// spellPieces converts to GGUF's spelling, which marks the pieces that begin a word instead of those that continue one.
func spellPieces(path string, tokens []hf.Token) (texts []string, types []int32, err error) {
	for id, token := range tokens {
		text, kind := wordpiece.WordStart+token.Text, int32(tokenizer.Normal)
		switch rest, continues := strings.CutPrefix(token.Text, "##"); {
		case token.Text == "":
			text, kind = fmt.Sprintf("[PAD %d]", id), tokenizer.Unused
		case token.Special:
			text, kind = token.Text, tokenizer.Control
		case token.Added:
			return nil, nil, hf.Unsupported(path, "cannot convert the added token %q, which is not special", token.Text)
		case continues && rest != "":
			text = rest
		}
		texts, types = append(texts, text), append(types, kind)
	}
	return texts, types, nil
}

// checkSpellings refuses a vocabulary on which libllama would abort. It cuts a token at a NUL, and requires all to be distinct.
func checkSpellings(path string, texts []string) error {
	seen := make(map[string]bool, len(texts))
	for id, text := range texts {
		if strings.Contains(text, "\x00") {
			return hf.Unsupported(path, "token %d holds a NUL", id)
		} else if seen[text] {
			return hf.Unsupported(path, "token %d (%q) has no spelling of its own in GGUF", id, text)
		}
		seen[text] = true
	}
	return nil
}
