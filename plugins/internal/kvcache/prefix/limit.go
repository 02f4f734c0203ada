package prefix

// Limit bounds the snapshots in RAM, with those that wait for the disk, below the configured budget.
// Any goroutine may call it. What is held already goes at the next [Store.Trim].
func (s *Store) Limit(bytes int64) { s.limit.Store(bytes) }

// queueRoom is the part of the limit that is for snapshots which wait for the disk.
func (s *Store) queueRoom() int64 {
	if s.disk == nil {
		return 0
	}
	return min(s.limit.Load()/4, mostQueued)
}

// Room is the bytes that RAM could take without displacing anything.
func (s *Store) Room() int64 {
	if s.config.RAM == nil {
		return 0
	}
	return min(s.config.RAM(s.held), s.limit.Load()-s.queueRoom()) - s.held
}

// Trim moves the least recently used snapshots out of RAM until the rest fit.
func (s *Store) Trim() {
	var tenants []tenant[*Snapshot]
	for _, snapshot := range s.ram {
		tenants = append(tenants, tenant[*Snapshot]{claim: snapshot.claim, what: snapshot})
	}
	leaving, _ := displaced(tenants, claim{}, s.held+s.Room())
	for _, snapshot := range leaving {
		s.copyToDisk(snapshot, 1)
		s.free(snapshot)
	}
}
