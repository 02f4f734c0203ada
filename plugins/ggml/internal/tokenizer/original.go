package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tacho/tacho/plugins/internal/format/bpe"
	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/vocab"
	"github.com/tacho/tacho/sdk"
)

// OriginalKey holds an [Original] as JSON, in a converted file. Other programs ignore it.
const OriginalKey = "tokenizer.tacho.original"

// Original holds the parts of a converted model's tokenizer that GGUF has no keys for. With it the engine gives exactly
// exl's tokens. Without it, libllama infers from their spelling which tokens are special and which end a reply.
type Original struct {
	// Tokenizer has the pipeline and the added tokens. The tables are in GGUF's keys.
	Tokenizer hf.Tokenizer `json:"tokenizer"`
	// Respelled has the text of each token that GGUF spells otherwise.
	Respelled map[int]string `json:"respelled,omitempty"`
	// NoBOS says that the model has no BOS, so GGUF's key holds only a placeholder.
	NoBOS bool `json:"no_bos,omitempty"`
	// MoreEnds end a reply as EOS does.
	MoreEnds []int `json:"more_ends,omitempty"`
	// Native says that libllama splits and merges as the pipeline does, which saves a second copy of the tables.
	Native bool `json:"native"`

	pipeline *bpe.Pipeline
	// special has only the ids of the special tokens, and no tables.
	special hf.Vocabulary
}

// Record returns the value of [OriginalKey], for a file with those texts of tokens.
func Record(t *hf.Tokenizer, v *hf.Vocabulary, texts []string, native bool) string {
	o := Original{Tokenizer: *t, Respelled: map[int]string{}, NoBOS: v.BOS < 0, MoreEnds: v.EOS[min(1, len(v.EOS)):], Native: native}
	kept := &o.Tokenizer
	kept.Model.Vocab, kept.Model.Merges, kept.PostProcessor, kept.Added = nil, nil, nil, nil
	for id, token := range v.Tokens {
		if token.Added {
			kept.Added = append(kept.Added, hf.AddedToken{ID: id, Content: token.Text, Matching: token.Matching})
		} else if token.Text != texts[id] && token.Text != "" {
			o.Respelled[id] = token.Text
		}
	}
	text, _ := json.Marshal(o)
	return string(text)
}

func readOriginal(text string, keys map[string]gguf.Value, size int) (o *Original, err error) {
	o = &Original{}
	if err := json.Unmarshal([]byte(text), o); err != nil {
		return nil, err
	}
	o.readSpecialTokens(keys)
	ids := slices.Concat(o.special.EOS, o.special.Suppressed, slices.Collect(maps.Keys(o.Respelled)))
	for _, added := range o.Tokenizer.Added {
		ids = append(ids, added.ID)
	}
	if o.special.BOS >= 0 {
		ids = append(ids, o.special.BOS)
	}
	for _, id := range ids {
		if id < 0 || id >= size {
			return nil, fmt.Errorf("it names token %d, in a vocabulary of %d", id, size)
		}
	}
	if o.pipeline, err = bpe.ReadPipeline(&o.Tokenizer); err == nil && o.Native && !o.pipeline.ByteLevel {
		err = errors.New("it leaves a SentencePiece vocabulary to libllama")
	}
	return o, err
}

// readSpecialTokens reads the special tokens' ids. It prefers GGUF's own keys, since people edit those.
func (o *Original) readSpecialTokens(keys map[string]gguf.Value) {
	r := &o.special
	r.BOS, r.AddBOS = -1, keys["tokenizer.ggml.add_bos_token"].Bool()
	if id, ok := keys["tokenizer.ggml.bos_token_id"].Any().(uint32); ok && (r.AddBOS || !o.NoBOS) {
		r.BOS = int(id)
	}
	for _, role := range []string{"eos", "eot", "eom"} {
		if id, ok := keys["tokenizer.ggml."+role+"_token_id"].Any().(uint32); ok {
			r.EOS = append(r.EOS, int(id))
		}
	}
	r.EOS = append(r.EOS, o.MoreEnds...)
	suppressed, _ := keys["tokenizer.ggml.suppress_tokens"].Any().([]int32)
	for _, id := range suppressed {
		r.Suppressed = append(r.Suppressed, int(id))
	}
}

// Converted returns the original vocabulary of a file that Tacho converted, and nil for any other file. size is the
// number of tokens that libllama has read, and library is libllama's encoder.
func (c *Corrections) Converted(size int, library func(string) []int32) (*vocab.Vocab, sdk.Vocab) {
	if !c.fits(size) || c.original == nil {
		return nil, sdk.Vocab{}
	}
	o := c.original
	v := new(o.special)
	v.Tokens, v.Merges = make([]hf.Token, size), c.merges
	for id, text := range c.texts {
		if c.types[id] != Unused {
			v.Tokens[id].Text = text
		}
	}
	for id, text := range o.Respelled {
		v.Tokens[id].Text = text
	}
	for _, added := range o.Tokenizer.Added {
		v.Tokens[added.ID] = hf.Token{Text: added.Content, Added: true, Matching: added.Matching}
	}
	if o.Native {
		return vocab.FromBPE(v, o.pipeline, o.pipeline.EncoderOver(v, library))
	}
	return vocab.FromBPE(v, o.pipeline, o.pipeline.Encoder(v))
}
