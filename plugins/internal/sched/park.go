package sched

// crowd is the number of others' idle tokens from which a model that [Limits.IdleSlows] is relieved of them.
const crowd = 1024

// park moves other conversations to RAM before a job starts alone on a model whose steps pay for them, and reports
// whether it tried. The job's own goes too, if nothing else remains, so as to come back at the front of the cache.
func (s *Scheduler) park(j *job) bool {
	if !s.limits.IdleSlows || s.tiers.model == nil || len(s.running) > 0 || j.restored.from != 0 {
		return false
	}
	var foreign, related []*slot
	tokens := 0
	for _, other := range s.cache.slots {
		switch {
		case !other.idle():
		case other.scope == j.scope && 2*other.common(j.content) >= len(other.tokens):
			related = append(related, other)
		default:
			foreign, tokens = append(foreign, other), tokens+len(other.tokens)
		}
	}
	if tokens < crowd {
		return false
	}
	if len(related) == 1 {
		foreign = append(foreign, related...)
	}
	var bytes int64
	for _, other := range foreign {
		bytes += int64(s.tiers.model.StateSize(other.seq))
	}
	// Speed is not worth losing what was used lately.
	if room := s.tiers.store.Room(); bytes > max(room, (room+s.tiers.store.Held())/2) {
		return false
	}
	for _, other := range foreign {
		s.tiers.keep(other)
	}
	// RAM may refuse one for the sake of longer ones, or give its room to the next.
	for _, other := range foreign {
		if s.tiers.store.InRAM(s.tiers.live(other).Prefix) {
			s.cache.truncate(other, 0)
		}
	}
	return true
}
