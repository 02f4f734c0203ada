package infer

import (
	"github.com/tacho/tacho/core/internal/explain"
	"github.com/tacho/tacho/core/pool"
	"github.com/tacho/tacho/sdk"
)

// sharesCache reports that the engine may hold prompts which a caller with that cache_salt must not learn of.
func (s *Service) sharesCache(instance *pool.Instance, salt string) bool {
	return instance.Info.SharedCache && (salt != "" || s.reporter.SeveralKeys.Load())
}

// withhold marks a cache hit that the caller's own prompts do not explain. Where they explain none, it marks a miss too,
// so that a missing figure is no sign of a hit.
func (c *choice) withhold() {
	if !c.run.sharesCache || !c.sequence.Usage.Known() {
		return
	}
	if c.leader != nil {
		// It hits the leader's prompt, which is the caller's own if the leader's hit was.
		c.sequence.Withheld = !c.leader.explainedHit.Load()
		return
	}
	own, compared := c.ownTokens.Get()
	if !compared {
		own = explain.OwnTokens(c.prompted())
		c.ownTokens = sdk.Some(own)
	}
	c.sequence.Withheld = c.sequence.Withheld || own == 0 || c.sequence.Usage.Cached.Or(0) > own
	c.explainedHit.Store(c.sequence.Usage.Cached.IsSet() && !c.sequence.Withheld)
}
