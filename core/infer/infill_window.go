package infer

import (
	"slices"
	"strconv"
	"sync"
)

const (
	// windowSlack is how many tokens a window's prefix may grow by before its start moves.
	windowSlack = 256
	// A window is recognised by its first headTokens tokens, and the latest maxWindows are kept.
	headTokens, maxWindows = 256, 64
)

// keepsWindow reports whether the window should stay where the last one began. It should for a request with a time
// limit on its prompt, as editors send, unless cache_prompt is false.
func (r *Request) keepsWindow() bool {
	_, value := r.lookup("t_max_prompt_ms")
	ms, _ := strconv.ParseFloat(string(value), 64)
	_, cached := r.lookup("cache_prompt")
	return ms > 0 && string(cached) != "false"
}

// windows remembers where the latest infill windows began. A window that slid with each new line would miss the
// cache from its first token. llama-server moves the cached keys instead, which is not exact.
type windows struct {
	mu sync.Mutex
	// latest has the newest last.
	latest []window
}

type window struct {
	model, scope string
	head         []int32
}

// keep returns the offset in prefix at which an earlier window of the same scope began, if that is shortly before
// start. Otherwise it records a new window, and returns start.
func (w *windows) keep(model, scope string, prefix []int32, start int) int {
	if len(prefix)-start < headTokens {
		return start
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, earlier := range slices.Backward(w.latest) {
		if earlier.model != model || earlier.scope != scope {
			continue
		}
		for at := start; at >= max(start-windowSlack, 0); at-- {
			if slices.Equal(prefix[at:at+headTokens], earlier.head) {
				w.latest = append(slices.Delete(w.latest, i, i+1), earlier)
				return at
			}
		}
	}
	if len(w.latest) == maxWindows {
		w.latest = slices.Delete(w.latest, 0, 1)
	}
	w.latest = append(w.latest, window{model, scope, slices.Clone(prefix[start : start+headTokens])})
	return start
}
