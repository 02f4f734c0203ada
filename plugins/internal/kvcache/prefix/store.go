package prefix

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
)

// Config sets a store's budgets. The zero value stores nothing.
type Config struct {
	// RAM returns the current RAM budget, given the bytes that the store holds.
	RAM func(held int64) int64
	// Disk is the budget for all the files in Dir, whichever model or process wrote them.
	Disk  int64
	Dir   string
	Model Identity
}

// Store holds a model's snapshots. It is for one goroutine, except where a method says otherwise. Only Open, Load,
// Flush and Close wait for the disk.
type Store struct {
	config Config
	layout string
	truncatable
	ram   []*Snapshot
	held  int64
	limit atomic.Int64
	// disk is nil if it is off.
	disk *disk
}

// Snapshot is a stored sequence.
type Snapshot struct {
	Prefix
	footprint
	state *State
	// file is empty in RAM.
	file       string
	superseded bool
}

// Size is the size of the state in bytes.
func (s *Snapshot) Size() int64 { return s.bytes }

// OnDisk reports whether the snapshot is on disk, rather than in RAM.
func (s *Snapshot) OnDisk() bool { return s.file != "" }

// Live is a sequence that is still in the KV cache.
type Live struct {
	Prefix
	Used time.Time
	// Save fills a state of Size bytes.
	Size int64
	Save func(state []byte) error
	// saved is set, in place of Save, when Flush describes a snapshot that is already in RAM.
	saved *Snapshot
}

func (l Live) footprint() footprint { return footprint{l.Size, l.Used, len(l.Tokens)} }

// Open reads the headers of the model's files. layout describes everything else that its states depend on, and canTruncate
// says whether a restored sequence can be truncated.
func Open(config Config, layout string, canTruncate bool) *Store {
	s := &Store{config: config, layout: layout, truncatable: truncatable(canTruncate)}
	s.Limit(math.MaxInt64)
	if config.Disk > 0 {
		s.disk = openDisk(folder{config.Dir, config.Disk, config.Model}, s.truncatable)
	}
	return s
}

// Key returns the key of the sequences in a scope.
func (s *Store) Key(scope ...string) Key {
	return sha256.Sum256(fmt.Appendf(nil, "%x %q %q", s.config.Model.version, s.layout, scope))
}

// Held is the bytes in RAM.
func (s *Store) Held() int64 { return s.held }

// InRAM reports whether RAM holds p, or a later turn of its conversation.
func (s *Store) InRAM(p Prefix) bool {
	return slices.ContainsFunc(s.ram, func(held *Snapshot) bool { return s.supersedes(held.Prefix, p) })
}

// Match is a snapshot that begins with the same N tokens as a prompt.
type Match struct {
	*Snapshot
	N int
}

// Find lists the snapshots that hold more than that many tokens of p.
func (s *Store) Find(p Prefix, beyond int) (found []Match) {
	search := func(snapshots []*Snapshot) {
		for _, snapshot := range snapshots {
			if len(snapshot.Tokens) <= beyond || snapshot.Key != p.Key {
				continue
			}
			if n := snapshot.Common(p.Content); n > beyond {
				found = append(found, Match{snapshot, n})
			}
		}
	}
	if search(s.ram); s.disk != nil {
		s.disk.mu.Lock()
		defer s.disk.mu.Unlock()
		search(s.disk.snapshots)
	}
	return found
}

// Load returns a snapshot's verified state, which the caller must release. Another goroutine may call it, but only for
// a snapshot on disk.
func (s *Store) Load(ctx context.Context, snapshot *Snapshot) (*State, error) {
	if snapshot.OnDisk() {
		return s.disk.read(ctx, snapshot)
	}
	return snapshot.state.hold(), nil
}

// Touch marks a snapshot as used.
func (s *Store) Touch(snapshot *Snapshot, now time.Time) {
	if snapshot.OnDisk() {
		s.disk.update(func() { s.disk.markUsed(snapshot, now) })
	} else {
		snapshot.used = now
	}
}

// Drop removes a snapshot that could not be loaded or restored.
func (s *Store) Drop(snapshot *Snapshot, cause error) {
	if snapshot.OnDisk() {
		s.disk.drop(snapshot, cause)
	} else if slices.Contains(s.ram, snapshot) {
		hclog.Default().Warn("dropping a prefix from RAM", "cause", cause)
		s.free(snapshot)
	}
}

func (s *Store) free(snapshot *Snapshot) {
	s.ram, s.held = slices.DeleteFunc(s.ram, func(other *Snapshot) bool { return other == snapshot }), s.held-snapshot.bytes
	snapshot.state.Release()
}

// Close gives up on what is not yet written, and frees all.
func (s *Store) Close() {
	if s.disk != nil {
		s.disk.stop()
		<-s.disk.stopped
	}
	for len(s.ram) > 0 {
		s.free(s.ram[0])
	}
}
