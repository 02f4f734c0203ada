package prefix

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var startTime = time.Now().Add(-100 * time.Hour)

// sequence is n tokens of one id, with a state of 100 such bytes for each, last used that many hours on.
func sequence(s *Store, id byte, n int, hour time.Duration) Live {
	return Live{
		Prefix: Prefix{s.Key("scope"), Content{Tokens: slices.Repeat([]int32{int32(id)}, n)}, n},
		Used:   startTime.Add(hour * time.Hour), Size: int64(100 * n),
		Save: func(state []byte) error { copy(state, bytes.Repeat([]byte{id}, len(state))); return nil },
	}
}

func open(t *testing.T, config Config) *Store {
	s := Open(config, "layout", true)
	t.Cleanup(s.Close)
	return s
}

func put(t *testing.T, s *Store, id byte, n int, hour time.Duration) {
	assert.NoError(t, s.Put(sequence(s, id, n, hour)))
	if s.disk != nil {
		s.disk.drain(t.Context())
	}
}

// loadable lists the ids of the sequences that the store can load, when asked as the scheduler would.
func loadable(t *testing.T, s *Store) (ids string) {
	for id := byte('a'); id <= 'z'; id++ {
		for _, m := range s.Find(sequence(s, id, 1000, 0).Prefix, 0) {
			state, err := s.Load(t.Context(), m.Snapshot)
			if err != nil {
				s.Drop(m.Snapshot, err)
				continue
			}
			require.Equal(t, bytes.Repeat([]byte{id}, 100*m.N), state.Bytes)
			state.Release()
			ids += string(id)
		}
	}
	if s.disk != nil {
		s.disk.drain(t.Context())
	}
	return ids
}

func snapshots(dir string) (paths []string, bytes int64) {
	for _, file := range (folder{dir: dir}).list() {
		paths, bytes = append(paths, filepath.Join(dir, file.Name())), bytes+file.Size()
	}
	return paths, bytes
}

func TestWhatIsEvicted(t *testing.T) {
	const budget = 65_000
	for tier, config := range map[string]Config{"RAM": {RAM: func(int64) int64 { return budget }}, "disk": {Disk: budget, Dir: t.TempDir()}} {
		t.Run(tier, func(t *testing.T) {
			s := open(t, config)
			put(t, s, 'a', 500, 0)
			for i, id := range []byte("bcde") {
				put(t, s, id, 50, time.Duration(i+1))
			}
			require.Contains(t, []string{"acde", "ade"}, loadable(t, s), "short ones displace each other")
			put(t, s, 'a', 620, 5)
			put(t, s, 'f', 50, 6)
			require.Equal(t, "a", loadable(t, s), "a later turn supersedes, and a short one is refused")
			put(t, s, 'g', 700, 7)
			put(t, s, 'h', 400, 4)
			require.Equal(t, "a", loadable(t, s), "one is too large, and one too old")
			put(t, s, 'i', 50, 30)
			require.Equal(t, "i", loadable(t, s), "a day later")
		})
	}
}

func TestAnyDamageIsAMiss(t *testing.T) {
	config := Config{Disk: 1 << 20, Dir: t.TempDir()}
	s := open(t, config)
	l := sequence(s, 'a', MinTokens, 0)
	l.Tiles = []Tile{{Start: MinTokens - 2, End: MinTokens, Digest: [32]byte{7}}}
	require.NoError(t, s.Flush(t.Context(), []Live{l}))
	require.Equal(t, l.Prefix, open(t, config).Find(l.Prefix, 0)[0].Prefix)
	paths, _ := snapshots(config.Dir)
	whole, err := os.ReadFile(paths[0])
	require.NoError(t, err)

	damaged := [][]byte{append(slices.Clone(whole), 0)}
	for at := range whole {
		if at < len(whole)-int(l.Size) || at%500 == 0 || at > len(whole)-6 {
			flipped := slices.Clone(whole)
			flipped[at] ^= 0x80
			damaged = append(damaged, flipped, whole[:at])
		}
	}
	for i, file := range damaged {
		for _, afterStart := range []bool{false, true} {
			if afterStart && len(file) > len(whole) {
				continue // The extra byte is never read.
			}
			require.NoError(t, os.WriteFile(paths[0], map[bool][]byte{false: file, true: whole}[afterStart], 0o600))
			s := Open(config, "layout", true)
			if afterStart {
				require.NoError(t, os.WriteFile(paths[0], file, 0o600))
			}
			for _, m := range s.Find(l.Prefix, 0) {
				_, err := s.Load(t.Context(), m.Snapshot)
				require.ErrorIs(t, err, errDamaged, i)
				s.Drop(m.Snapshot, err)
			}
			s.Close()
			require.NoFileExists(t, paths[0], i)
		}
	}
}

// Files of this format version must stay readable.
func TestFormat(t *testing.T) {
	p := Prefix{Key{0: 1, 31: 2}, Content{[]int32{7, -1}, []Tile{{1, 2, [32]byte{0: 3}}}}, 5}
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, writeFile(t.Context(), path, encodeHeader(p, 9), []byte("123456789")))
	file, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Regexp(t, `^544143484f2d4b56`+`01000000`+`01(00){30}02`+`05000000`+`02000000`+`01000000`+`0900000000000000`+
		`07000000ffffffff`+`0100000002000000`+`03(00){31}`+`.{8}`+`313233343536373839`+`839206e3$`, fmt.Sprintf("%x", file))
}

func TestFilesArePrivateAndLeftoversGo(t *testing.T) {
	config := Config{Disk: 1 << 20, Dir: filepath.Join(t.TempDir(), "cache")}
	require.NoError(t, os.Mkdir(config.Dir, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(config.Dir, partial), []byte("half"), 0o600))
	s := open(t, config)
	s.disk.drain(t.Context())
	require.NoFileExists(t, filepath.Join(config.Dir, partial))
	put(t, s, 'a', 100, 0)
	put(t, s, 'b', 100, 1)
	paths, _ := snapshots(config.Dir)
	for path, mode := range map[string]os.FileMode{config.Dir: 0o700, paths[0]: 0o600} {
		info, err := os.Stat(path)
		require.NoError(t, err)
		require.Equal(t, mode, info.Mode().Perm())
	}
	config.Disk = 15_000
	require.Equal(t, "b", func() string { s := open(t, config); s.disk.drain(t.Context()); return loadable(t, s) }(), "a lowered budget")
}

func TestReplacedWeightsAreAMiss(t *testing.T) {
	weights, other := filepath.Join(t.TempDir(), "weights"), filepath.Join(t.TempDir(), "weights")
	dir := t.TempDir()
	load := func(path string, fill byte) *Store {
		require.NoError(t, os.WriteFile(path, bytes.Repeat([]byte{fill}, 10_000), 0o600))
		require.NoError(t, os.Chtimes(path, startTime, startTime))
		id, err := Identify(t.Context(), t.TempDir(), []string{path})
		require.NoError(t, err)
		return open(t, Config{Disk: 1 << 20, Dir: dir, Model: id})
	}
	put(t, load(weights, 1), 'a', 100, 0)
	put(t, load(other, 2), 'b', 100, 0)
	require.Equal(t, "a", loadable(t, load(weights, 1)))
	require.Empty(t, loadable(t, load(weights, 3)), "even at the same size and time")
	paths, _ := snapshots(dir)
	require.Len(t, paths, 1)
	require.Equal(t, "b", loadable(t, load(other, 2)))
}

func TestWritersShareOneBudget(t *testing.T) {
	config := Config{Disk: 50_000, Dir: t.TempDir()}
	var writers sync.WaitGroup
	for writer := range 3 {
		s := Open(config, fmt.Sprint("layout ", writer), true)
		writers.Go(func() {
			defer s.Close()
			for i := range 15 {
				put(t, s, byte('a'+i), 100, time.Duration(i))
				lock, err := s.disk.lock(t.Context())
				assert.NoError(t, err)
				_, bytes := snapshots(config.Dir)
				assert.LessOrEqual(t, bytes, config.Disk)
				assert.NoError(t, lock.Close())
			}
		})
	}
	writers.Wait()
	paths, _ := snapshots(config.Dir)
	require.Len(t, paths, 4)
}

func TestADiskThatFailsLeavesRAM(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	s := open(t, Config{RAM: func(int64) int64 { return 15_000 }, Disk: 1 << 20, Dir: filepath.Join(file, "cache")})
	put(t, s, 'a', 100, 0)
	put(t, s, 'b', 100, 1)
	require.NoError(t, s.Flush(t.Context(), nil))
	require.Equal(t, "b", loadable(t, s))
}

func TestAStuckDiskHoldsUpNobodyAndLittleMemory(t *testing.T) {
	config := Config{Disk: 1 << 40, Dir: t.TempDir()}
	lock, err := folder{dir: config.Dir}.lock(t.Context())
	require.NoError(t, err)
	defer lock.Close()
	s := open(t, config)
	for i := range 10 {
		l := sequence(s, byte('a'+i), 100, 0)
		l.Size, l.Save = maxQueued/3, func([]byte) error { return nil }
		require.NoError(t, s.Put(l))
	}
	s.disk.update(func() { require.Len(t, s.disk.snapshots, 3) })
}
