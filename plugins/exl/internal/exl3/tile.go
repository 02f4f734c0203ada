package exl3

import (
	"encoding/binary"
	"strconv"
)

// A tile holds Side × Side weights.
const (
	Side     = 16
	TileSize = Side * Side
)

// Rate is the number of bits for two weights, so twice the format's K.
type Rate int

// Bits returns the rate with k bits for each weight.
func Bits(k int) Rate { return Rate(2 * k) }

func (r Rate) String() string { return strconv.FormatFloat(float64(r)/2, 'g', -1, 64) }

// TileBytes is the size of a tile.
func (r Rate) TileBytes() int { return 16 * int(r) }

// End returns the bit offset in a tile's ring at which a position's state ends.
func (r Rate) End(position int) int { return (position + 1) * int(r) / 2 }

// Word returns the i-th 16 bits of a tile's ring. The file holds them as little-endian pairs, high half first.
func Word(tile []byte, i int) uint16 { return binary.LittleEndian.Uint16(tile[2*(i^1):]) }

// States reads each position's state: the 16 bits before its end, around the ring.
func (r Rate) States(dst *[TileSize]uint16, tile []byte) {
	window, read := uint32(Word(tile, r.TileBytes()/2-1)), 0
	for t := range dst {
		end := r.End(t)
		if end > read {
			window, read = window<<16|uint32(Word(tile, read/16)), read+16
		}
		dst[t] = uint16(window >> (read - end))
	}
}

// Place returns where in its tile a position's value belongs.
func Place(position int) (row, column int) {
	return position&1 | position>>2&6 | position&2<<2, position>>5 | position&4<<1
}

// Pack is the inverse of States, for states that follow one another around the ring.
func (r Rate) Pack(tile []byte, states *[TileSize]uint16) {
	window, written := uint32(0), 0
	for t, state := range states {
		end := r.End(t)
		fresh := end - r.End(t-1)
		window = window<<fresh | uint32(state)&(1<<fresh-1)
		if end >= written+16 {
			binary.LittleEndian.PutUint16(tile[2*(written/16^1):], uint16(window>>(end-written-16)))
			written += 16
		}
	}
}
