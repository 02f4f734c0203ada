package graphhook

import (
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/hybridgroup/yzma/pkg/llama"
)

// Claims tells what the hook did with the attention nodes of one context.
type Claims struct {
	taken, declined atomic.Bool
}

// watched keeps every Claims from the collector, which does not see libllama's pointer to it.
var watched sync.Map

// Watch returns the claims of the context that will be made from params. It sets their CbEvalUserData.
func Watch(params *llama.ContextParams) *Claims {
	claims := new(Claims)
	watched.Store(claims, nil)
	params.CbEvalUserData = uintptr(unsafe.Pointer(claims))
	return claims
}

// AllAttention reports that the context's steps so far had attention nodes, and that our kernel took every one.
// It is false for a context without the hook or without flash attention.
func (c *Claims) AllAttention() bool { return c.taken.Load() && !c.declined.Load() }

func (c *Claims) note(taken bool) {
	switch {
	case c == nil:
	case taken:
		c.taken.Store(true)
	default:
		c.declined.Store(true)
	}
}
