package infer

import (
	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/core/report"
)

// sharesCache reports that the engine's cache may hold prompts that this caller must not learn of. That is so once any
// caller with a cache scope has used such an engine. It holds even if the server has only one key, since an upstream
// keeps the prompts of keys that were removed.
func (s *Service) sharesCache(instance *pool.Instance, scoped bool) bool {
	if scoped && instance.Info.SharedCache {
		s.scoped.Store(true)
	}
	return instance.Info.SharedCache && s.scoped.Load()
}

// markSharedHit withholds a cached count from the client, unless the engine has shown the hit to be the caller's own.
func (c *choice) markSharedHit(s *report.Sequence) {
	if !c.run.sharesCache || !s.Usage.Known() {
		return
	}
	if c.leader == nil {
		c.ownHit.Store(s.Usage.CachedInScope)
		s.Withheld = !s.Usage.CachedInScope
	} else {
		// A further choice hits the leader's prompt, which is the caller's own if the leader's hit was.
		s.Withheld = !c.leader.ownHit.Load()
	}
}

// hidesHit reports that the client must not learn the size of the sequence's cache hit.
func (c *choice) hidesHit(s report.Sequence) bool {
	return s.Withheld || c.run.service.reporter.HideCache.Load()
}
