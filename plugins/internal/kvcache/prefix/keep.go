package prefix

import (
	"context"
	"slices"
)

// A snapshot is written whole, so a conversation's is renewed only once it has grown by a share. All its
// writes together then come to at most growth times the last.
const growth = 8

func grown(p Prefix) int { return max(len(p.Tokens)/growth, Least) }

// Keep takes a sequence that is about to leave the KV cache: into RAM, or else straight to disk.
func (s *Store) Keep(l Live) error {
	if len(l.Tokens) < Least {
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
	if !s.makeRoom(l.Prefix, l.claim()) {
		return s.write(l, 1)
	}
	snapshot, err := s.hold(l)
	if err == nil {
		s.copyToDisk(snapshot, grown(l.Prefix))
	}
	return err
}

// makeRoom frees RAM for a newcomer, and reports whether it fits.
func (s *Store) makeRoom(p Prefix, c claim) bool {
	var tenants []tenant[*Snapshot]
	for _, old := range s.ram {
		tenants = append(tenants, tenant[*Snapshot]{old.claim, old, s.supersedes(p, old.Prefix)})
	}
	leaving, fits := displaced(tenants, c, s.held+s.Room())
	if !fits {
		return false
	}
	for _, t := range tenants {
		if t.superseded {
			s.free(t.what)
		} else if slices.Contains(leaving, t.what) {
			s.copyToDisk(t.what, 1)
			s.free(t.what)
		}
	}
	return true
}

func (s *Store) hold(l Live) (*Snapshot, error) {
	snapshot, err := take(l)
	if err == nil {
		s.ram, s.held = append(s.ram, snapshot), s.held+l.Size
	}
	return snapshot, err
}

// WriteBehind copies to disk a sequence that stays in the KV cache, if the disk lacks enough of it.
func (s *Store) WriteBehind(l Live) error { return s.write(l, grown(l.Prefix)) }

// Writing reports that the disk is at work.
func (s *Store) Writing() bool {
	if s.disk == nil {
		return false
	}
	s.disk.mu.Lock()
	defer s.disk.mu.Unlock()
	return len(s.disk.tasks) > 0
}

// Flush writes all that the disk lacks of these sequences and of RAM, the latest first, until ctx ends.
func (s *Store) Flush(ctx context.Context, live []Live) error {
	if s.disk == nil || !s.disk.drain(ctx) {
		return ctx.Err()
	}
	s.disk.forgetMissing()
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

func (s *Store) diskWants(p Prefix, c claim, lacking int) bool {
	return s.disk != nil && len(p.Tokens) >= Least && s.disk.lacks(p, lacking, c.used) && s.disk.takes(c.bytes, s.queueRoom())
}

func (s *Store) copyToDisk(snapshot *Snapshot, lacking int) {
	if s.diskWants(snapshot.Prefix, snapshot.claim, lacking) {
		s.addToDisk(snapshot)
	}
}

func (s *Store) write(l Live, lacking int) error {
	if !s.diskWants(l.Prefix, l.claim(), lacking) {
		return nil
	}
	snapshot, err := take(l)
	if err == nil {
		s.addToDisk(snapshot)
		snapshot.state.Release()
	}
	return err
}

// addToDisk sends a snapshot's checkpoints after it. They are in RAM anyway, so the queue's bound does not apply.
func (s *Store) addToDisk(snapshot *Snapshot) {
	s.disk.add(snapshot.Prefix, snapshot.claim, snapshot.state)
	for _, c := range s.Checkpoints(snapshot.Prefix) {
		if !c.OnDisk() && s.disk.lacks(c.Prefix, 1, c.used) {
			s.disk.add(c.Prefix, c.claim, c.state)
		}
	}
}

func take(l Live) (*Snapshot, error) {
	state, err := NewState(l.Size)
	if err != nil {
		return nil, err
	}
	if err := l.Save(state.Bytes); err != nil {
		state.Release()
		return nil, err
	}
	return &Snapshot{Prefix: l.clone(), claim: l.claim(), state: state}, nil
}
