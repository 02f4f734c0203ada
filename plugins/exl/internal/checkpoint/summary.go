package checkpoint

import (
	"cmp"

	"github.com/tacho/tacho/sdk"
)

// Summary counts the language model's parameters. The files' size and a plain type are known once they have been downloaded.
func (c *Checkpoint) Summary() sdk.Weights {
	m := c.Model
	summary := sdk.Weights{Format: "safetensors", Architecture: m.Family, Type: c.Quantization, Hidden: m.Hidden}
	linears := append(m.Embeddings(), m.Linears()...)
	if !m.Tied {
		linears = append(linears, m.Head)
	}
	for _, l := range linears {
		if summary.Parameters += int64(l.In) * int64(l.Out); l.Bias {
			summary.Parameters += int64(l.Out)
		}
	}
	for _, v := range m.Vectors() {
		summary.Parameters += int64(v.Size * max(v.Taps, 1))
	}
	if shards, err := c.Folder.Weights(); err == nil {
		defer shards.Close()
		for _, tensor := range shards.Tensors {
			summary.Bytes += tensor.Data.Size()
		}
		summary.Type = cmp.Or(summary.Type, shards.Tensors[m.Embedding.Name+".weight"].DType)
	}
	return summary
}
