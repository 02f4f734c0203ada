// Package tokenizer turns a folder's tokenizer.json into the scheduler's vocabulary.
package tokenizer

import (
	"slices"

	"github.com/tacho/tacho/plugins/internal/format/bpe"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/vocab"
	"github.com/tacho/tacho/sdk"
)

// Load reads the tokenizer of a model with that many embeddings.
func Load(f *hf.Folder, size int) (*vocab.Vocab, sdk.Vocab, error) {
	unsupported := func(err error) (*vocab.Vocab, sdk.Vocab, error) {
		return nil, sdk.Vocab{}, sdk.Errorf(sdk.Unsupported, "%s: %v", f.Path(hf.TokenizerFile), err)
	}
	file, err := f.Tokenizer()
	if err != nil {
		return nil, sdk.Vocab{}, err
	}
	p, err := bpe.ReadPipeline(file)
	if err != nil {
		return unsupported(err)
	}
	v, err := file.Vocabulary(size)
	if err != nil {
		return nil, sdk.Vocab{}, err
	}
	markEnds(v)
	encode, err := p.Encoder(v)
	if err != nil {
		return unsupported(err)
	}

	tokens := table(v, p.ByteLevel)
	loaded := vocab.New(tokens, func(text string) []int32 { return encode(text, false) })
	loaded.EncodeFirst = func(text string) []int32 { return encode(text, true) }
	described := loaded.Describe()
	if v.BOS >= 0 {
		described.BOS, described.AddBOS = tokens[v.BOS].Spelling, v.AddBOS
	}
	if len(v.EOS) > 0 {
		described.EOS = tokens[v.EOS[0]].Spelling
	}
	return loaded, described, nil
}

func table(v *hf.Vocabulary, byteLevel bool) []vocab.Token {
	tokens := make([]vocab.Token, len(v.Tokens))
	for id, t := range v.Tokens {
		tokens[id] = vocab.Token{
			Spelling:  spell(t, byteLevel),
			Control:   t.Special,
			End:       slices.Contains(v.EOS, id),
			TrimLeft:  t.LStrip,
			TrimRight: t.RStrip,
		}
	}
	return tokens
}

// markEnds makes BOS and EOS special. An ordinary token that a config happens to name stays text,
// unless every prompt is to begin with it.
func markEnds(v *hf.Vocabulary) {
	if v.BOS >= 0 {
		if bos := &v.Tokens[v.BOS]; bos.Text != "" && (bos.Added || v.AddBOS) {
			bos.Special = true
		} else {
			v.BOS = -1
		}
	}
	if len(v.EOS) > 0 && v.Tokens[v.EOS[0]].Added {
		v.Tokens[v.EOS[0]].Special = true
	}
}
