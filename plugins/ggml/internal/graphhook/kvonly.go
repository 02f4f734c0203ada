package graphhook

import "unsafe"

// SetKVOnly says that the next batches only fill the KV cache of a network with one attention layer, so the hook can
// skip attention and what follows. libllama itself always computes the whole graph. It does nothing to a nil Hook.
func (h *Hook) SetKVOnly(on bool) {
	if h != nil {
		h.kvOnly = on
	}
}

// skip zeroes a node instead of computing it, if the KV cache does not depend on it. ggml's own nodes still read the zeros.
func (h *Hook) skip(node *tensor) bool {
	if !h.kvOnly || node.viewOf != nil || !node.dependsOnAttention(map[*tensor]bool{}) {
		return false
	}
	clear(unsafe.Slice((*byte)(node.data), node.size[3]*node.stride[3]))
	return true
}

// dependsOnAttention reports whether t is an attention node, or is computed from one.
func (t *tensor) dependsOnAttention(seen map[*tensor]bool) bool {
	if t == nil || seen[t] {
		return false
	}
	if seen[t] = true; t.op == opAttention || t.op == opCustom && t.original().op == opAttention {
		return true
	}
	for _, source := range t.sources {
		if source.dependsOnAttention(seen) {
			return true
		}
	}
	return false
}
