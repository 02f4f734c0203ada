// Package kvcachetest is a fake KV cache that fails its test at any misuse.
package kvcachetest

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/kvcache"
	"github.com/tacho/tacho/plugins/internal/kvcache/prefix"
)

const (
	// TokenBytes is what a token takes in a state, and is the size of a checkpoint.
	TokenBytes = 8
	// InsideTile is added to a tile's cells after its first.
	InsideTile = 1 << 24
)

// Model is a [kvcache.Model] with all the optional interfaces.
type Model struct {
	kvcache.Limits
	// Window, if not 0, is how far back a sequence can be cut.
	Window int
	// Salt changes the layout.
	Salt uint64
	// RestoreFault, if set, fails each Restore and RollBack.
	RestoreFault error
	// Cells is what was computed for the sequences' tokens.
	Cells map[kvcache.Seq][]int32

	t *testing.T
	// drafts is how many of each sequence's last tokens a recurrent model can remove.
	drafts  map[kvcache.Seq]int
	counter *kvcache.CellCounter
}

// New returns an empty cache that can be cut anywhere.
func New(t *testing.T) *Model {
	return &Model{
		Limits: kvcache.Limits{Sequences: 8, Capacity: 4096, CanTruncate: true},
		Cells:  map[kvcache.Seq][]int32{}, t: t, drafts: map[kvcache.Seq]int{}, counter: kvcache.NewCellCounter(),
	}
}

// Kinds turns a new model into each kind of cache.
var Kinds = map[string]func(*Model){
	"plain":          func(*Model) {},
	"recurrent":      func(m *Model) { m.CanTruncate = false },
	"rolls back":     func(m *Model) { m.CanTruncate, m.Rollback = false, 4 },
	"sliding window": func(m *Model) { m.Window, m.SlidingWindow = 3, true },
}

// Room returns the config of a store whose budgets are given in tokens.
func Room(dir string, ram, disk int64) (c prefix.Config) {
	if c.Dir, c.Disk = dir, disk*(TokenBytes+4); ram > 0 {
		c.RAM = func(int64) int64 { return ram * TokenBytes }
	}
	return c
}

// Append is what a step does to a sequence.
func (m *Model) Append(s kvcache.Seq, cells []int32) { m.AppendDraft(s, cells, 0) }

// AppendDraft is Append for a step after which the last drafts tokens may be rejected.
func (m *Model) AppendDraft(s kvcache.Seq, cells []int32, drafts int) {
	require.LessOrEqual(m.t, drafts, m.MaxDraft())
	m.drafts[s] = min(m.drafts[s]+len(cells), drafts)
	require.LessOrEqual(m.t, len(cells), m.Free())
	m.Cells[s] = append(m.Cells[s], cells...)
	m.counter.Append(s, len(cells))
}

// Used is the number of cells that some sequence holds.
func (m *Model) Used() int { return m.counter.Used() }

// Free implements [kvcache.Model].
func (m *Model) Free() int { return m.Capacity - m.Used() }

func (m *Model) kept(s kvcache.Seq, n int) int {
	behind := len(m.Cells[s]) - n
	require.False(m.t, behind > 0 && m.Cells[s][n] >= InsideTile, "a cut inside a tile")
	if behind > m.drafts[s] && !m.CanTruncate || m.Window > 0 && behind > m.Window {
		return 0
	}
	return n
}

// Fork implements [kvcache.Model].
func (m *Model) Fork(dst, src kvcache.Seq, n int) int {
	require.Empty(m.t, m.Cells[dst])
	return m.keep(dst, src, m.kept(src, n))
}

// Truncate implements [kvcache.Model].
func (m *Model) Truncate(s kvcache.Seq, n int) int { return m.keep(s, s, m.kept(s, n)) }

func (m *Model) keep(dst, src kvcache.Seq, n int) int {
	m.drafts[dst] = max(m.drafts[src]-(len(m.Cells[src])-n), 0)
	if m.Cells[dst] = slices.Clone(m.Cells[src][:n]); dst == src {
		m.counter.Truncate(dst, n)
	} else {
		m.counter.Fork(dst, src, n)
	}
	return n
}

// CanResume implements [kvcache.Windowed].
func (m *Model) CanResume(s kvcache.Seq, n int) bool { return m.kept(s, n) == n }

// Layout implements [kvcache.Snapshotter].
func (m *Model) Layout() string { return fmt.Sprint("fake ", m.Salt) }

// StateSize implements [kvcache.Snapshotter].
func (m *Model) StateSize(s kvcache.Seq) int { return TokenBytes * len(m.Cells[s]) }

// Save implements [kvcache.Snapshotter].
func (m *Model) Save(s kvcache.Seq, state []byte) error {
	_, err := binary.Encode(state, binary.LittleEndian, m.Cells[s])
	return err
}

// Restore implements [kvcache.Snapshotter].
func (m *Model) Restore(s kvcache.Seq, n int, state []byte) error {
	require.Empty(m.t, m.Cells[s])
	require.Len(m.t, state, TokenBytes*n)
	if m.RestoreFault != nil {
		return m.RestoreFault
	}
	cells := make([]int32, n)
	_, err := binary.Decode(state, binary.LittleEndian, cells)
	m.Append(s, cells)
	return err
}

// CheckpointSize implements [kvcache.Checkpointer].
func (m *Model) CheckpointSize(kvcache.Seq) int { return TokenBytes }

// SaveCheckpoint implements [kvcache.Checkpointer], with a digest of the cells.
func (m *Model) SaveCheckpoint(s kvcache.Seq, state []byte) error {
	binary.LittleEndian.PutUint32(state, digest(m.Cells[s]))
	return nil
}

func digest(cells []int32) uint32 { return crc32.ChecksumIEEE(fmt.Append(nil, cells)) }

// RollBack implements [kvcache.Checkpointer].
func (m *Model) RollBack(dst, src kvcache.Seq, n int, state []byte) error {
	require.Equal(m.t, digest(m.Cells[src][:n]), binary.LittleEndian.Uint32(state), "a checkpoint of other tokens")
	require.True(m.t, dst == src || len(m.Cells[dst]) == 0)
	if m.RestoreFault == nil {
		m.keep(dst, src, n)
	}
	return m.RestoreFault
}

// Files lists the snapshots in a folder, and their bytes.
func Files(t *testing.T, dir string) (names []string, bytes int64) {
	names, err := filepath.Glob(filepath.Join(dir, "*.kv"))
	require.NoError(t, err)
	for _, name := range names {
		if info, err := os.Stat(name); err == nil {
			bytes += info.Size()
		}
	}
	return names, bytes
}
