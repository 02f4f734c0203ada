package testmodel

import (
	"fmt"
	"io"

	"github.com/hybridgroup/yzma/pkg/llama"

	"github.com/tacho/tacho/plugins/internal/format/gguf"
)

// WriteReranker writes a tiny random Qwen3 that answers yes or no to a template, as Qwen3-Reranker does.
func WriteReranker(w io.Writer, template string) error {
	const layers, heads, headDim, feedForward = 2, 2, 32, 128
	b := newBuilder("qwen3", layers)
	b.meta["tokenizer.chat_template.rerank"], b.meta["qwen3.classifier.output_labels"] = template, []string{"yes", "no"}
	// These span the edges of a query and of a document, so that encoding either apart from the template shows.
	tokens := b.meta["tokenizer.ggml.tokens"].([]string)
	tokens[VocabSize-2], tokens[VocabSize-1] = "▁t", "a,"
	b.set(map[string]int{
		"pooling_type": int(llama.PoolingTypeRank), "feed_forward_length": feedForward, "attention.head_count": heads, "attention.head_count_kv": 1,
	})
	for i := range layers {
		name := func(part string) string { return fmt.Sprintf("blk.%d.%s.weight", i, part) }
		b.fill(name("attn_norm"), 1, width)
		b.fill(name("ffn_norm"), 1, width)
		b.normedBlock(name, heads, headDim, feedForward)
	}
	b.matrix("cls.output.weight", 2, width)
	return gguf.Write(w, b.meta, b.tensors)
}
