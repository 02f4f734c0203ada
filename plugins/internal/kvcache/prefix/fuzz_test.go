package prefix

import (
	"bytes"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tacho/tacho/plugins/internal/fuzztest"
)

// loadFile reads those bytes as a store does: the header at its start, and the state when it is wanted.
func loadFile(t *testing.T, path string, file []byte) (p Prefix, state []byte, err error) {
	defer fuzztest.BoundMemory(t)()
	require.NoError(t, os.WriteFile(path, file, 0o600))
	defer os.Remove(path)
	p, size, err := readHeader(path, int64(len(file)))
	if err != nil {
		return p, nil, err
	}
	state = make([]byte, size)
	return p, state, readState(t.Context(), path, encodeHeader(p, size), state)
}

// FuzzFile checks that a snapshot comes back as it was written, and never once bytes of its file have changed.
func FuzzFile(f *testing.F) {
	for at := range uint16(100) {
		f.Add([]byte("tokens")[:at%7], []byte("state"), uint8(at%3), 2*at, []byte{0xff, 0xff, 0xff, 0x7f}[:at%5], at%2 == 0)
	}
	path := filepath.Join(f.TempDir(), "file")
	f.Fuzz(func(t *testing.T, tokens, state []byte, tiles uint8, at uint16, patch []byte, cut bool) {
		p := Prefix{Key: Key{tiles}, Content: Content{Tokens: []int32{}}, Prompt: int(at)}
		for i, token := range tokens {
			if p.Tokens = append(p.Tokens, int32(token)<<24|int32(i)); i < int(tiles) {
				p.Tiles = append(p.Tiles, Tile{i, i + 1, [32]byte{token}})
			}
		}
		state = slices.Concat(state, []byte{0})
		require.NoError(t, writeFile(t.Context(), path, encodeHeader(p, int64(len(state))), state))
		file, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, os.Remove(path))
		gotPrefix, gotState, err := loadFile(t, path, file)
		require.NoError(t, err)
		require.Equal(t, []any{p, state}, []any{gotPrefix, gotState})

		from := int(at) % len(file)
		damaged := slices.Concat(file[:from], patch)
		if !cut {
			damaged = append(damaged, file[min(len(damaged), len(file)):]...)
		}
		if _, _, err := loadFile(t, path, damaged); !bytes.Equal(damaged, file) {
			require.ErrorIs(t, err, errDamaged)
		}
	})
}

// FuzzHeader gives any header its checksum, so that the fields behind that are reached.
func FuzzHeader(f *testing.F) {
	p := Prefix{Key{1}, Content{[]int32{7, -1, -1, 8}, []Tile{{1, 3, [32]byte{3}}}}, 4}
	header := encodeHeader(p, 1)
	f.Add(header[:len(header)-crc32.Size])
	path := filepath.Join(f.TempDir(), "file")
	summed := func(data []byte) []byte {
		return order.AppendUint32(slices.Clone(data), crc32.Checksum(data, castagnoli))
	}
	f.Fuzz(func(t *testing.T, header []byte) {
		got, state, err := loadFile(t, path, append(summed(header), summed([]byte{9})...))
		if err != nil {
			require.ErrorIs(t, err, errDamaged)
			return
		}
		require.Equal(t, summed(header), encodeHeader(got, int64(len(state))))
		n := truncatable(true).usable(got, p)
		require.Equal(t, p.Tokens[:n], got.Tokens[:n])
	})
}
