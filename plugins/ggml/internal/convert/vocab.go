package convert

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tacho/tacho/plugins/ggml/internal/tokenizer"
	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// endKeys are the only places in GGUF for tokens that end a reply.
var endKeys = []string{"tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id", "tokenizer.ggml.eom_token_id"}

// bpeMetadata returns the tokenizer.* keys for a model with that many embeddings.
func bpeMetadata(f *hf.Folder, size int) (gguf.Metadata, error) {
	t, pre, err := readTokenizer(f)
	if err != nil {
		return nil, err
	}
	v, err := t.Vocabulary(size)
	if err != nil {
		return nil, err
	}
	// For a missing BOS or EOS, libllama would take token 11.
	if len(v.EOS) == 0 {
		return nil, hf.Invalid(f.Dir, "no file names an end token (eos_token or eos_token_id)")
	}
	if v.BOS < 0 {
		v.BOS = v.EOS[0]
	}

	texts, types := make([]string, size), make([]int32, size)
	for id, token := range v.Tokens {
		texts[id] = token.Text
		switch {
		case token.Text == "": // the space keeps it apart from every byte-level token
			texts[id], types[id] = fmt.Sprintf("[PAD %d]", id), tokenizer.Unused
		case token.Special, token.Added && (id == v.BOS || id == v.EOS[0]): // libllama would find any other kind in text
			types[id] = tokenizer.Control
		case token.SingleWord:
			return nil, hf.Unsupported(f.Path(hf.TokenizerFile), "unsupported single_word on %q, which is not a special token", token.Text)
		case token.Added:
			types[id] = tokenizer.UserDefined
		default:
			types[id] = tokenizer.Normal
		}
	}
	if err := checkSpellings(f.Path(hf.TokenizerFile), texts); err != nil {
		return nil, err
	}
	meta := gguf.Metadata{
		"tokenizer.ggml.model":         "gpt2",
		"tokenizer.ggml.pre":           pre,
		"tokenizer.ggml.tokens":        texts,
		"tokenizer.ggml.token_type":    types,
		"tokenizer.ggml.merges":        v.Merges,
		"tokenizer.ggml.bos_token_id":  uint32(v.BOS),
		"tokenizer.ggml.add_bos_token": v.AddBOS,
		tokenizer.ExtraKey:             extra(v),
	}
	for i := range min(len(v.EOS), len(endKeys)) {
		meta[endKeys[i]] = uint32(v.EOS[i])
	}
	if f.ChatTemplate != "" {
		meta["tokenizer.chat_template"] = f.ChatTemplate
	}
	return meta, nil
}

func extra(v *hf.Vocabulary) string {
	e := tokenizer.Extra{End: v.EOS}
	for id, token := range v.Tokens {
		if token.LStrip {
			e.LStrip = append(e.LStrip, id)
		}
		if token.RStrip {
			e.RStrip = append(e.RStrip, id)
		}
		if token.Normalized {
			e.Normalized = append(e.Normalized, id)
		}
	}
	text, _ := json.Marshal(e)
	return string(text)
}

// checkSpellings refuses a vocabulary on which libllama would abort: it cuts a token at a NUL, and takes no two alike.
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
