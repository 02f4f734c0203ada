package prefix

import (
	"context"
	"slices"
)

// A snapshot is written whole, so a conversation is written again only once it has grown by 1/growthDivisor. All its
// writes together then come to at most growthDivisor times the last one.
const growthDivisor = 8

func minGrowth(p Prefix) int { return max(len(p.Tokens)/growthDivisor, MinTokens) }

// Put stores a sequence that is about to be evicted from the KV cache, in RAM or, failing that, on disk.
func (s *Store) Put(l Live) error {
	if len(l.Tokens) < MinTokens {
		return nil
	}
	for _, old := range s.ram {
		if s.supersedes(old.Prefix, l.Prefix) {
			if l.Used.After(old.used) {
				old.used = l.Used
			}
			return nil
		}
	}
	if !s.makeRoom(l.Prefix, l.footprint()) {
		return s.write(l, 1)
	}
	snapshot, err := s.hold(l)
	if err == nil {
		s.copyToDisk(snapshot, minGrowth(l.Prefix))
	}
	return err
}

// makeRoom evicts from RAM for a new snapshot, and reports whether that fits.
func (s *Store) makeRoom(p Prefix, c footprint) bool {
	var residents []resident[*Snapshot]
	for _, old := range s.ram {
		residents = append(residents, resident[*Snapshot]{old.footprint, old, s.supersedes(p, old.Prefix)})
	}
	evicted, fits := chooseEvictions(residents, c, s.held+s.Room())
	if !fits {
		return false
	}
	for _, t := range residents {
		if t.superseded {
			s.free(t.item)
		} else if slices.Contains(evicted, t.item) {
			s.copyToDisk(t.item, 1)
			s.free(t.item)
		}
	}
	return true
}

func (s *Store) hold(l Live) (*Snapshot, error) {
	snapshot, err := newSnapshot(l)
	if err == nil {
		s.ram, s.held = append(s.ram, snapshot), s.held+l.Size
	}
	return snapshot, err
}

// WriteBehind copies to disk a sequence that stays in the KV cache, if the disk lacks enough of it.
func (s *Store) WriteBehind(l Live) error { return s.write(l, minGrowth(l.Prefix)) }

// Writing reports whether the disk has work queued.
func (s *Store) Writing() bool {
	if s.disk == nil {
		return false
	}
	s.disk.mu.Lock()
	defer s.disk.mu.Unlock()
	return len(s.disk.tasks) > 0
}

// Flush writes what the disk lacks of these sequences and of the snapshots in RAM, the most recent first, until ctx
// ends.
func (s *Store) Flush(ctx context.Context, live []Live) error {
	if s.disk == nil || !s.disk.drain(ctx) {
		return ctx.Err()
	}
	s.disk.dropMissing()
	for _, snapshot := range s.ram {
		live = append(live, Live{Prefix: snapshot.Prefix, Used: snapshot.used, Size: snapshot.bytes, saved: snapshot})
	}
	slices.SortStableFunc(live, func(a, b Live) int { return b.Used.Compare(a.Used) })
	for _, l := range live {
		if l.saved != nil {
			s.copyToDisk(l.saved, 1)
		} else if err := s.write(l, 1); err != nil {
			return err
		}
		if !s.disk.drain(ctx) {
			break
		}
	}
	return ctx.Err()
}

func (s *Store) diskWants(p Prefix, c footprint, lacking int) bool {
	return s.disk != nil && len(p.Tokens) >= MinTokens && s.disk.lacks(p, lacking, c.used) && s.disk.accepts(c.bytes, s.queueRoom())
}

func (s *Store) copyToDisk(snapshot *Snapshot, lacking int) {
	if s.diskWants(snapshot.Prefix, snapshot.footprint, lacking) {
		s.addToDisk(snapshot)
	}
}

func (s *Store) write(l Live, lacking int) error {
	if !s.diskWants(l.Prefix, l.footprint(), lacking) {
		return nil
	}
	snapshot, err := newSnapshot(l)
	if err == nil {
		s.addToDisk(snapshot)
		snapshot.state.Release()
	}
	return err
}

// addToDisk queues a snapshot, and then its checkpoints. Those are in RAM anyway, so the queue's bound does not apply
// to them.
func (s *Store) addToDisk(snapshot *Snapshot) {
	s.disk.add(snapshot.Prefix, snapshot.footprint, snapshot.state)
	for _, c := range s.Checkpoints(snapshot.Prefix) {
		if !c.OnDisk() && s.disk.lacks(c.Prefix, 1, c.used) {
			s.disk.add(c.Prefix, c.footprint, c.state)
		}
	}
}

func newSnapshot(l Live) (*Snapshot, error) {
	state, err := NewState(l.Size)
	if err != nil {
		return nil, err
	}
	if err := l.Save(state.Bytes); err != nil {
		state.Release()
		return nil, err
	}
	return &Snapshot{Prefix: l.clone(), footprint: l.footprint(), state: state}, nil
}
