package attention

import "encoding/binary"

// A cell's stamp is its position, written into the lowest bit of the first stampBits elements of its key. It is needed
// because libllama gives a graph no positions, and puts cells anywhere. The change is about as small as the elements'
// rounding error, and the stamp follows the cell when it is copied, saved or restored.
const stampBits = 24

// takesStamps reports whether a cell begins with enough contiguous elements for a stamp.
func (c *Cache) takesStamps(heads int) bool {
	return c.Width >= stampBits || heads > 1 && c.HeadStride == c.Format.Bytes(c.Width)
}

func (c *Cache) stamp(cell int, position uint32) {
	elements, size := c.Data[cell*c.CellStride:], 2
	if c.Format == Q8 {
		elements, size = elements[2:], 1
	}
	for i := range stampBits {
		elements[i*size] = elements[i*size]&^1 | byte(position>>i&1)
	}
}

func (c *Cache) readStamp(cell int) (position uint32) {
	// Each product gathers a word's lowest bits at its top.
	if c.Format == Q8 {
		elements := c.Data[cell*c.CellStride+2:][:stampBits]
		for i := 0; i < stampBits; i += 8 {
			position |= uint32(binary.LittleEndian.Uint64(elements[i:])&0x0101010101010101*0x0102040810204080>>56) << i
		}
		return position
	}
	elements := c.Data[cell*c.CellStride:][:2*stampBits]
	for i := 0; i < stampBits; i += 4 {
		position |= uint32(binary.LittleEndian.Uint64(elements[2*i:])&0x0001000100010001*0x1000200040008000>>60) << i
	}
	return position
}
