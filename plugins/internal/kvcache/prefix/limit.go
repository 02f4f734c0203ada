package prefix

// Limit sets a bound, below the configured budget, on the snapshots in RAM, including those that wait to be written.
// Any goroutine may call it. Snapshots beyond the new bound are evicted at the next [Store.Trim].
func (s *Store) Limit(bytes int64) { s.limit.Store(bytes) }

// queueRoom is the part of the limit that is for snapshots which wait for the disk.
func (s *Store) queueRoom() int64 {
	if s.disk == nil {
		return 0
	}
	return min(s.limit.Load()/4, maxQueued)
}

// Room is the bytes that RAM could take without evicting anything.
func (s *Store) Room() int64 {
	if s.config.RAM == nil {
		return 0
	}
	return min(s.config.RAM(s.held), s.limit.Load()-s.queueRoom()) - s.held
}

// Trim moves the least recently used snapshots out of RAM until the rest fit.
func (s *Store) Trim() {
	var residents []resident[*Snapshot]
	for _, snapshot := range s.ram {
		residents = append(residents, resident[*Snapshot]{footprint: snapshot.footprint, item: snapshot})
	}
	evicted, _ := chooseEvictions(residents, footprint{}, s.held+s.Room())
	for _, snapshot := range evicted {
		s.copyToDisk(snapshot, 1)
		s.free(snapshot)
	}
}
