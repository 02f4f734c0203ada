package integration

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

// The requests need more than the KV cache holds, so they fork, evict and preempt. Its size is not a whole number of pages.
func TestASmallPoolChangesNoReply(t *testing.T) {
	onEachExactly(t, func(t *testing.T, on *setup) {
		s := on.serve(t, "context=100", "kv_tokens=101", "parallel=4")
		var (
			bodies  []object
			replies []func() *liveStream
		)
		for i := range 4 {
			body := object{"prompt": filler(2) + fmt.Sprint("\nShelf ", i), "max_tokens": 30, "temperature": 0, "ignore_eos": true, "logprobs": 5}
			bodies, replies = append(bodies, body), append(replies, s.openLater(t, completionsRoute, body))
		}
		for i, body := range bodies {
			got := replies[i]().rest(t)
			require.Equal(t, "length", got.finish())
			on.requireIdentical(t, on.shared(t).ok(t, completionsRoute, body.with(object{"max_draft": 0})), got)
		}
	})
}
