package graphhook

import "unsafe"

// OnlyStore says that the next batches are only to fill the KV cache, of a network with one layer of attention.
// libllama computes such a network to its end all the same. It does nothing to a nil Hook.
func (h *Hook) OnlyStore(on bool) {
	if h != nil {
		h.onlyStores = on
	}
}

// skip zeroes a node that the cache does not depend on, in place of computing it. ggml's own nodes still read it.
func (h *Hook) skip(node *tensor) bool {
	if !h.onlyStores || node.viewOf != nil || !node.attended(map[*tensor]bool{}) {
		return false
	}
	clear(unsafe.Slice((*byte)(node.data), node.size[3]*node.stride[3]))
	return true
}

// attended reports a node that is attention, or follows from it.
func (t *tensor) attended(seen map[*tensor]bool) bool {
	if t == nil || seen[t] {
		return false
	}
	if seen[t] = true; t.op == opAttention || t.op == opCustom && t.original().op == opAttention {
		return true
	}
	for _, source := range t.sources {
		if source.attended(seen) {
			return true
		}
	}
	return false
}
