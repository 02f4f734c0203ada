package prefix

import (
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/tacho/tacho/plugins/internal/hugepage"
)

// State is a snapshot's bytes, with a reference count. They are outside Go's heap, because the collector lets garbage
// grow in proportion to the live heap.
type State struct {
	Bytes   []byte
	holders atomic.Int32
}

var allocated atomic.Int64

// Allocated is the bytes of all the states in this process.
func Allocated() int64 { return allocated.Load() }

// NewState returns zeroed bytes, for the caller to release.
func NewState(size int64) (*State, error) {
	memory, err := unix.Mmap(-1, 0, int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return nil, err
	}
	allocated.Add(size)
	hugepage.Prefer(memory)
	return (&State{Bytes: memory}).hold(), nil
}

func (s *State) hold() *State {
	s.holders.Add(1)
	return s
}

// Release ends a holder's use of the bytes.
func (s *State) Release() {
	if s != nil && s.holders.Add(-1) == 0 {
		_ = unix.Munmap(s.Bytes)
		allocated.Add(-int64(len(s.Bytes)))
	}
}
