package infer

import "github.com/tacho/tacho/core/pool"

// sharesCache reports that the engine may hold prompts which a caller, with a cache scope or with none, must not learn of.
// Even the only key is such a caller, as an upstream keeps the prompts of keys that are gone.
func (s *Service) sharesCache(instance *pool.Instance, scoped bool) bool {
	if scoped && instance.Info.SharedCache {
		s.scoped.Store(true)
	}
	return instance.Info.SharedCache && s.scoped.Load()
}

// withhold marks a cached count unless the engine has shown it to be the caller's own.
func (c *choice) withhold() {
	if !c.run.sharesCache || !c.sequence.Usage.Known() {
		return
	}
	if c.leader == nil {
		c.ownHit.Store(c.sequence.Usage.CachedInScope)
		c.sequence.Withheld = !c.sequence.Usage.CachedInScope
	} else {
		// It hits the leader's prompt, which is the caller's own if the leader's hit was.
		c.sequence.Withheld = !c.leader.ownHit.Load()
	}
}
