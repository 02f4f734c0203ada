package grammar

import (
	"context"
	"crypto/sha256"
	"encoding/gob"
	"runtime"
	"sync"

	"github.com/tacho/tacho/sdk"
)

// An agent sends the same tools with every turn, so the latest grammars are cached. Together they may have taken
// maxCachedWork to compile, which bounds their memory. The very latest always stays, for its request's other choices.
const maxCachedGrammars, maxCachedWork = 16, 2_000_000

// compiling is a semaphore with one slot for each core. More compilations at once would end no sooner, and each may
// take 100 MB.
var compiling = make(chan struct{}, runtime.GOMAXPROCS(0))

// cache is an LRU cache of compiled grammars, the most recent first.
type cache struct {
	mu      sync.Mutex
	entries []entry
}

type entry struct {
	key [sha256.Size]byte
	grammar
}

func (ca *cache) compile(ctx context.Context, c sdk.Constraint, r sdk.Reasoning, vocab *Vocabulary) (grammar, error) {
	hash := sha256.New()
	if err := gob.NewEncoder(hash).Encode(struct {
		Constraint  sdk.Constraint
		Open, Close string
	}{c, r.Open, r.Close}); err != nil {
		return grammar{}, err
	}
	key := [sha256.Size]byte(hash.Sum(nil))
	g, ok := ca.find(key)
	if !ok {
		select {
		case compiling <- struct{}{}:
			defer func() { <-compiling }()
		case <-ctx.Done():
			return grammar{}, ctx.Err()
		}
		var err error
		if g, err = compile(ctx, c, r, vocab); err != nil {
			return g, err
		}
	}
	ca.keep(entry{key, g})
	return g, nil
}

func (ca *cache) find(key [sha256.Size]byte) (grammar, bool) {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	for _, e := range ca.entries {
		if e.key == key {
			return e.grammar, true
		}
	}
	return grammar{}, false
}

func (ca *cache) keep(latest entry) {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	kept, work := []entry{latest}, latest.work
	for _, e := range ca.entries {
		if e.key != latest.key && len(kept) < maxCachedGrammars && work+e.work <= maxCachedWork {
			kept, work = append(kept, e), work+e.work
		}
	}
	ca.entries = kept
}
