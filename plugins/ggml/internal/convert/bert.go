package convert

import (
	"fmt"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/internal/format/gguf"
	"github.com/tacho/tacho/plugins/internal/format/hf"
)

// Encoder describes a model that turns a text into one vector, or a pair of texts into a score.
type Encoder struct {
	Pooling llama.PoolingType
	// Causal says that no token attends to a later one.
	Causal bool
	// SecondType, added to a token's id, gives that token as part of a pair's second text.
	SecondType int
}

var poolings = map[string]llama.PoolingType{"mean": llama.PoolingTypeMean, "cls": llama.PoolingTypeCLS}

type bertConfig struct {
	Vocab       int               `json:"vocab_size"`
	Context     int               `json:"max_position_embeddings"`
	TokenTypes  int               `json:"type_vocab_size"`
	Layers      int               `json:"num_hidden_layers"`
	Width       int               `json:"hidden_size"`
	FeedForward int               `json:"intermediate_size"`
	Heads       int               `json:"num_attention_heads"`
	Epsilon     float32           `json:"layer_norm_eps"`
	Activation  string            `json:"hidden_act"`
	Positions   string            `json:"position_embedding_type"`
	Decoder     bool              `json:"is_decoder"`
	Labels      map[string]string `json:"id2label"`
}

func planBERT(f *hf.Folder) (*Plan, error) {
	c := bertConfig{Context: 512, TokenTypes: 2, Epsilon: 1e-12, Activation: "gelu", Positions: "absolute"} // transformers' defaults
	if err := f.DecodeConfig(&c); err != nil {
		return nil, err
	}
	if err := c.check(f.Path(hf.ConfigFile)); err != nil {
		return nil, err
	}
	p := &Plan{
		Arch: "bert", Context: c.Context, VocabSize: c.Vocab,
		folder: f, wordPiece: &wordPiece{tokenTypes: c.TokenTypes},
		meta: gguf.Metadata{
			"context_length":               uint32(c.Context),
			"block_count":                  uint32(c.Layers),
			"embedding_length":             uint32(c.Width),
			"feed_forward_length":          uint32(c.FeedForward),
			"attention.head_count":         uint32(c.Heads),
			"attention.layer_norm_epsilon": c.Epsilon,
			"attention.causal":             false,
		},
	}
	addHead := p.addPooling
	if f.Architecture == "BertForSequenceClassification" {
		addHead = p.addClassifier
	}
	if err := addHead(c); err != nil {
		return nil, err
	}
	p.meta["pooling_type"] = uint32(p.Encoder.Pooling)
	return p, nil
}

func (c bertConfig) check(path string) error {
	if err := checkSizes(path, []size{
		{"vocab_size", c.Vocab, 1 << 21},
		{"max_position_embeddings", c.Context, 1 << 20},
		{"type_vocab_size", c.TokenTypes, 256},
		{"num_hidden_layers", c.Layers, 512},
		{"hidden_size", c.Width, 1 << 16},
		{"intermediate_size", c.FeedForward, 1 << 20},
		{"num_attention_heads", c.Heads, 1024},
	}); err != nil {
		return err
	}
	switch {
	case c.Width%c.Heads != 0:
		return hf.Invalid(path, "hidden_size must be a multiple of num_attention_heads")
	case c.Epsilon < 0:
		return hf.Invalid(path, "layer_norm_eps must not be negative")
	case c.Activation != "gelu":
		return hf.Unsupported(path, "hidden_act is %q, and only gelu converts", c.Activation)
	case c.Positions != "absolute":
		return hf.Unsupported(path, "position_embedding_type is %q, and only absolute converts", c.Positions)
	case c.Decoder:
		return hf.Unsupported(path, "cannot convert a BERT with is_decoder")
	}
	return nil
}

// addPooling plans an embedding model.
func (p *Plan) addPooling(c bertConfig) error {
	sentence, err := p.folder.Sentence()
	if err != nil {
		return err
	}
	pooling, ok := poolings[sentence.Pooling]
	if !ok {
		return hf.Unsupported(p.folder.Dir, "cannot convert the pooling mode %q, only mean and cls", sentence.Pooling)
	}
	p.Encoder.Pooling, p.wordPiece.lowercase = pooling, sentence.Lowercase
	p.mappings, p.unused = c.mappings(""), []string{"embeddings.position_ids", "pooler.dense.weight", "pooler.dense.bias"}
	return nil
}

// addClassifier plans a reranking model.
func (p *Plan) addClassifier(c bertConfig) error {
	if len(c.Labels) != 1 {
		return hf.Unsupported(p.folder.Path(hf.ConfigFile), "a classifier converts only as a reranker, which has one label in id2label")
	}
	p.Encoder.Pooling = llama.PoolingTypeRank
	p.mappings, p.unused = c.mappings("bert."), []string{"bert.embeddings.position_ids"}
	p.mappings = append(p.mappings, withBias("bert.pooler.dense", "cls", c.Width, c.Width)...)
	p.mappings = append(p.mappings, withBias("classifier", "cls.output", 1, c.Width)...)
	if c.TokenTypes > 1 {
		p.Encoder.SecondType, p.meta[SecondTypeKey] = c.Vocab, uint32(c.Vocab)
		p.mappings[0].tokenTypes = p.mappings[1].sources[0].name
	}
	return nil
}

// mappings lists BERT's tensors. The first two are the embeddings of tokens and of token types.
func (c bertConfig) mappings(prefix string) []mapping {
	table := func(source, target string, rows int, keepF32 bool) mapping {
		m := renamed(prefix+"embeddings."+source+"_embeddings.weight", target+".weight", rows, c.Width)
		m.keepF32 = keepF32
		return m
	}
	list := append([]mapping{
		table("word", "token_embd", c.Vocab, false),
		table("token_type", "token_types", c.TokenTypes, true),
		table("position", "position_embd", c.Context, true),
	}, withBias(prefix+"embeddings.LayerNorm", "token_embd_norm", c.Width)...)
	for i := range c.Layers {
		add := func(source, target string, shape ...int) {
			list = append(list, withBias(fmt.Sprintf("%sencoder.layer.%d.%s", prefix, i, source), fmt.Sprintf("blk.%d.%s", i, target), shape...)...)
		}
		add("attention.self.query", "attn_q", c.Width, c.Width)
		add("attention.self.key", "attn_k", c.Width, c.Width)
		add("attention.self.value", "attn_v", c.Width, c.Width)
		add("attention.output.dense", "attn_output", c.Width, c.Width)
		add("attention.output.LayerNorm", "attn_output_norm", c.Width)
		add("intermediate.dense", "ffn_up", c.FeedForward, c.Width)
		add("output.dense", "ffn_down", c.Width, c.FeedForward)
		add("output.LayerNorm", "layer_output_norm", c.Width)
	}
	return list
}

func withBias(source, target string, shape ...int) []mapping {
	return []mapping{
		renamed(source+".weight", target+".weight", shape...),
		renamed(source+".bias", target+".bias", shape[0]),
	}
}
