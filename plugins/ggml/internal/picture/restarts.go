package picture

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

const jpegStart = "\xff\xd8"

// JPEG's markers, each of which follows a byte of 0xff.
const (
	markSequential  = 0xc0
	markExtended    = 0xc1
	markProgressive = 0xc2
	markTables      = 0xc4
	markRestart     = 0xd0 // The first of eight.
	markEnd         = 0xd9
	markScan        = 0xda
	markInterval    = 0xdd
)

// maxScans is the most that libjpeg writes. A scan may be a few bytes, and still costs a pass over the whole image.
const maxScans = 100

var errSegment = errors.New("a JPEG segment is damaged")

// frame is what a JPEG's segments have said so far.
type frame struct {
	progressive bool
	components  []component
	// tables are by the byte that gives their class and slot.
	tables   map[byte]huffman
	interval int
}

type component struct {
	id byte
	// grouped says that an MCU has several of its blocks.
	grouped bool
	blocks  int
	// nonzero has a bit for each coefficient of each block.
	nonzero []uint64
}

// withoutMiscountedRestarts works around a bug in image/jpeg, and returns a JPEG with the same coefficients. In a scan
// of one component the restart interval counts blocks, but image/jpeg counts MCUs. Where those differ, the scan is
// rewritten without restarts. The image's size must have been checked.
func withoutMiscountedRestarts(file []byte) ([]byte, error) {
	f := frame{tables: map[byte]huffman{}}
	restarts := bytes.Contains(file, []byte{0xff, markInterval, 0, 4})
	var out []byte
	copied, scans := 0, 0
	for at := nextMarker(file, len(jpegStart)); at+4 <= len(file) && file[at+1] != markEnd; at = nextMarker(file, at) {
		start, marker := at, file[at+1]
		if isRestart(marker) {
			at += 2
			continue
		}
		if at += 2 + int(binary.BigEndian.Uint16(file[at+2:])); at < start+4 || at > len(file) {
			return nil, errSegment
		}
		body := file[start+4 : at]
		if marker != markScan {
			if err := f.read(marker, body); err != nil {
				return nil, err
			}
			continue
		}
		if scans++; scans > maxScans {
			return nil, fmt.Errorf("the JPEG has over %d scans", maxScans)
		}
		if c := f.alone(body); restarts && c != nil && c.grouped {
			rewritten, length, err := f.rewrite(c, body, file[at:])
			if err != nil {
				return nil, err
			}
			out = append(append(out, file[copied:start]...), rewritten...)
			at += length
			copied = at
		}
	}
	if copied == 0 {
		return file, nil
	}
	return append(out, file[copied:]...), nil
}

func isRestart(marker byte) bool { return marker&^7 == markRestart }

// nextMarker returns the place of a marker's 0xff, or the length of the data.
func nextMarker(data []byte, at int) int {
	for ; at+1 < len(data); at++ {
		if data[at] == 0xff && data[at+1] != 0 && data[at+1] != 0xff {
			return at
		}
	}
	return len(data)
}

func segment(marker byte, body []byte) []byte {
	return append(binary.BigEndian.AppendUint16([]byte{0xff, marker}, uint16(2+len(body))), body...)
}

func (f *frame) read(marker byte, body []byte) error {
	switch marker {
	case markSequential, markExtended, markProgressive:
		// Only the first frame's size has been checked.
		if f.components != nil || len(body) < 9 || len(body)%3 != 0 {
			return errSegment
		}
		f.progressive = marker == markProgressive
		f.readComponents(int(binary.BigEndian.Uint16(body[3:])), int(binary.BigEndian.Uint16(body[1:])), body[6:])
	case markInterval:
		if len(body) != 2 {
			return errSegment
		}
		f.interval = int(binary.BigEndian.Uint16(body))
	case markTables:
		for len(body) > 0 {
			table, ok := cutHuffman(body)
			if !ok {
				return errSegment
			}
			f.tables[body[0]], body = table, body[len(table):]
		}
	}
	return nil
}

func (f *frame) readComponents(width, height int, list []byte) {
	across, down := 1, 1
	for c := range slices.Chunk(list, 3) {
		across, down = max(across, int(c[1]>>4)), max(down, int(c[1]&15))
	}
	blocks := func(pixels, factor, greatest int) int { return (pixels*factor + 8*greatest - 1) / (8 * greatest) }
	for c := range slices.Chunk(list, 3) {
		h, v := int(c[1]>>4), int(c[1]&15)
		f.components = append(f.components, component{
			id: c[0], grouped: len(list) > 3 && h*v > 1, blocks: blocks(width, h, across) * blocks(height, v, down),
		})
	}
}

// alone returns a scan's only component, or nil.
func (f *frame) alone(header []byte) *component {
	for i, c := range f.components {
		if len(header) == 6 && header[1] == c.id {
			return &f.components[i]
		}
	}
	return nil
}

// rewrite returns the segments that replace a scan, and the length of its coded data, with which rest begins.
func (f *frame) rewrite(c *component, header, rest []byte) (_ []byte, length int, _ error) {
	dcSlot := header[2] >> 4
	s := scan{dc: f.tables[dcSlot], ac: f.tables[0x10|header[2]&15], to: 63}
	if f.progressive {
		s.from, s.to, s.refining = int(header[3]), min(int(header[4]), 63), header[5]>>4 != 0
	}
	if c.nonzero == nil {
		c.nonzero = make([]uint64, c.blocks)
	}
	for blocks := range slices.Chunk(c.nonzero, cmp.Or(f.interval, c.blocks+1)) {
		if length+1 < len(rest) && rest[length] == 0xff && isRestart(rest[length+1]) {
			length += 2
		}
		end := nextMarker(rest, length)
		if !s.copyInterval(rest[length:end], blocks) {
			return nil, 0, errors.New("a JPEG scan is damaged or cut short")
		}
		length = end
	}
	out := slices.Concat(segment(markScan, header), s.coded())
	if s.from == 0 && !s.refining {
		out = slices.Concat(segment(markTables, plainDCTable(dcSlot)), out, segment(markTables, s.dc))
	}
	return slices.Concat(segment(markInterval, []byte{0, 0}), out, segment(markInterval, binary.BigEndian.AppendUint16(nil, uint16(f.interval)))), length, nil
}
