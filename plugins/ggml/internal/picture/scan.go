package picture

import (
	"bytes"
	"math/bits"
)

// huffman is a table as the file has it: its class and slot, how many codes have each length from 1 to 16, and their symbols.
type huffman []byte

func cutHuffman(body []byte) (_ huffman, ok bool) {
	length := 17
	for i := 1; i < min(17, len(body)); i++ {
		length += int(body[i])
	}
	return body[:min(length, len(body))], length <= len(body)
}

// plainDCBits is the length of each code in plainDCTable.
const plainDCBits = 5

// plainDCTable codes each size as itself. The file's own table may lack a size that joining two intervals needs.
func plainDCTable(slot byte) huffman {
	table := make(huffman, 17)
	table[0], table[plainDCBits] = slot, 16
	for size := range byte(16) {
		table = append(table, size)
	}
	return table
}

// scan joins the restart intervals of a scan of one component. It follows the codes (ITU-T T.81, annexes F and G)
// only to find where each interval's padding begins.
type scan struct {
	dc, ac huffman
	// from and to are the first and the last coefficient.
	from, to int
	refining bool

	in []byte
	// read and written count bits.
	read, written int
	out           []byte
	failed        bool
	// skipped counts the blocks that are left in an end-of-band run.
	skipped int
	// carried is the DC value that the joined scan predicts, less the one that the interval does.
	carried, predicted int
}

// copyInterval reports whether the data held those blocks.
func (s *scan) copyInterval(data []byte, nonzero []uint64) bool {
	s.in, s.read = bytes.ReplaceAll(data, []byte{0xff, 0}, []byte{0xff}), 0
	s.carried, s.predicted = s.predicted, 0
	for i := 0; i < len(nonzero) && !s.failed; i++ {
		switch {
		case s.refining && s.from == 0:
			s.copy(1)
		case s.refining:
			s.refineAC(&nonzero[i])
		case s.from == 0:
			s.recodeDC()
			fallthrough
		default:
			s.copyAC(&nonzero[i])
		}
	}
	// A run ends with its interval. Joined, it would go on into the next.
	return !s.failed && s.skipped == 0
}

// coded returns the joined intervals as the file holds them.
func (s *scan) coded() []byte {
	s.put(0xff, -s.written&7)
	return bytes.ReplaceAll(s.out, []byte{0xff}, []byte{0xff, 0})
}

func (s *scan) recodeDC() {
	size := s.symbol(s.dc, s.take) & 15
	difference := s.take(size)
	if size > 0 && difference < 1<<(size-1) {
		difference -= 1<<size - 1
	}
	s.predicted += difference
	difference, s.carried = difference-s.carried, 0
	if size = bits.Len(uint(max(difference, -difference))); difference < 0 {
		difference--
	}
	s.failed = s.failed || size > 15
	s.put(size, plainDCBits)
	s.put(difference, size)
}

// nextAC copies a code and its extra bits. It returns the zeros before a coefficient, and 1 if there is one or else 0.
func (s *scan) nextAC() (zeros int, found uint64) {
	symbol := s.symbol(s.ac, s.copy)
	zeros, size := symbol>>4, symbol&15
	if s.copy(size); size == 0 && zeros < 15 {
		s.skipped = 1<<zeros + s.copy(zeros)
	}
	return zeros, uint64(min(size, 1))
}

func (s *scan) copyAC(nonzero *uint64) {
	for k := max(s.from, 1); k <= s.to && s.skipped == 0; k++ {
		zeros, found := s.nextAC()
		k += zeros
		*nonzero |= found << k
	}
	s.skipped = max(s.skipped-1, 0)
}

// refineAC copies a block in which each coefficient that is already nonzero has one more bit.
func (s *scan) refineAC(nonzero *uint64) {
	k := s.from
	for ; k <= s.to && s.skipped == 0; k++ {
		zeros, found := s.nextAC()
		if s.skipped > 0 {
			break
		}
		for ; k <= s.to && (zeros > 0 || *nonzero>>k&1 == 1); k++ {
			if *nonzero>>k&1 == 1 {
				s.copy(1)
			} else {
				zeros--
			}
		}
		*nonzero |= found << k
	}
	if s.skipped > 0 {
		s.copy(bits.OnesCount64(*nonzero << (63 - s.to) >> (63 - s.to) >> k))
		s.skipped--
	}
}

// symbol reads a code with next.
func (s *scan) symbol(table huffman, next func(n int) int) int {
	// code counts from the first one of its length, and place is that one's symbol.
	code, place := 0, 17
	for length := 1; length <= 16 && table != nil; length++ {
		count := int(table[length])
		if code = code<<1 | next(1); code < count {
			return int(table[place+code])
		}
		code, place = code-count, place+count
	}
	s.failed = true
	return 0
}

func (s *scan) copy(n int) int {
	value := s.take(n)
	s.put(value, n)
	return value
}

func (s *scan) take(n int) (value int) {
	if s.read+n > 8*len(s.in) {
		s.failed = true
		return 0
	}
	for end := s.read + n; s.read < end; s.read++ {
		value = value<<1 | int(s.in[s.read/8]>>(7-s.read%8)&1)
	}
	return value
}

func (s *scan) put(value, n int) {
	for ; n > 0; n, s.written = n-1, s.written+1 {
		if s.written%8 == 0 {
			s.out = append(s.out, 0)
		}
		s.out[s.written/8] |= byte(value>>(n-1)&1) << (7 - s.written%8)
	}
}
