// Package tokenizer turns a folder's tokenizer into the scheduler's vocabulary.
package tokenizer

import (
	"github.com/tacho/tacho/plugins/internal/format/bpe"
	"github.com/tacho/tacho/plugins/internal/format/hf"
	"github.com/tacho/tacho/plugins/internal/vocab"
	"github.com/tacho/tacho/sdk"
)

// Load reads the tokenizer of a model with that many embeddings.
func Load(f *hf.Folder, size int) (*vocab.Vocab, sdk.Vocab, error) {
	t, p, err := bpe.Read(f)
	if err != nil {
		return nil, sdk.Vocab{}, err
	}
	v, err := t.Vocabulary(size)
	if err != nil {
		return nil, sdk.Vocab{}, err
	}
	loaded, info := vocab.FromBPE(v, p, p.Encoder(v))
	return loaded, info, nil
}
