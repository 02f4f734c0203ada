package prefix

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestALimitShrinksRAMAndHolds(t *testing.T) {
	before := Allocated()
	s := open(t, Config{RAM: func(int64) int64 { return 1 << 30 }})
	inRAM := func() (ids []byte) {
		for id := range byte(5) {
			if s.InRAM(sequence(s, id, 100, 0).Prefix) {
				ids = append(ids, id)
			}
		}
		require.Equal(t, s.Held(), Allocated()-before)
		return ids
	}
	put(t, s, 1, 100, 2)
	put(t, s, 2, 100, 1)
	put(t, s, 3, 100, 3)
	s.Limit(25_000)
	s.Trim()
	require.Equal(t, []byte{1, 3}, inRAM(), "the least recently used goes")
	put(t, s, 4, 100, 4)
	require.Equal(t, []byte{3, 4}, inRAM())
	s.Limit(0)
	s.Trim()
	require.Empty(t, inRAM())
}
