package testmodel

import "fmt"

// newerArchitecture is one that llama.cpp 1.0.0 knows, and 0.7.0 does not.
const newerArchitecture = "domynedge-dense"

// domynEdge has a windowed layer with RoPE, and a full one without.
func domynEdge() *builder {
	b := transformer("domynedge")
	b.set(map[string]int{"attention.sliding_window": ArchitectureWindow, "rope.dimension_count_swa": width})
	b.meta[b.arch+".attention.sliding_window_pattern"] = []uint32{1, 0}
	b.meta[b.arch+".attention.rope_pattern"] = []uint32{1, 0}
	for layer := range 2 {
		for _, norm := range []string{"attn_k_norm", "post_attention_norm", "post_ffw_norm"} {
			b.fill(fmt.Sprintf("blk.%d.%s.weight", layer, norm), 1, width)
		}
	}
	return b
}
