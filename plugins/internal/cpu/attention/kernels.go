package attention

// These must match the constants in ./generate.
const (
	// cellsPerPass is the number of cells that a pass takes at a time.
	cellsPerPass = 4
	// directTile is the most queries that share the conversion of a cell in registers.
	directTile = 3
	// scoreStride is the distance between two queries' scores, and between two panels of packed values. A power of 2
	// would map them all to a few sets of the processor's cache.
	scoreStride = Span + 16
	// spillFloats holds two halves of a tile of partial dot products.
	spillFloats = 12 * 32
)

// kernels are the routines of one instruction set. A dot product is eight chains, of every eighth element, which are added
// in pairs. A weighted sum is one chain, in the order of the cells. Widths and counts are multiples of 16.
type kernels struct {
	// score and weigh are for few queries, by the format and the size of a tile. They convert cells in registers.
	// The pass's vectors are the queries, or the sums to add to.
	score, weigh [formats][directTile]func(*pass)

	// For prompts, and from packFrom queries on, cells are first converted into the pass's vectors, in panels of two registers: keys by
	// panel of cells and then by element, and values by panel of elements and then by cell.
	packFrom, packedTile, panel int
	packKeys, packValues        [formats]func(*pass)
	scorePacked                 func(scores, queries, keys, spill *float32, panels, width int)
	weighPacked                 func(sums, weights, values *float32, cells, width int)

	// cap sets each x to limit · (2^x − 1) / (2^x + 1).
	cap func(x *float32, n int, limit float32)
	// exponentiate turns scores into the weights of a partial result.
	exponentiate func(x *float32, n int) (most, total float32)
	// scale writes each 16 elements of src · factor a stride after the last.
	scale func(dst, src *float32, n, stride int, factor float32)
	// add sets dst to dst · a + src · b.
	add func(dst, src *float32, n int, a, b float32)
	// halve converts to half precision. n must be a multiple of 8.
	halve func(dst *uint16, src *float32, n int)
	// scan writes a word for each 64 values of a mask, with a bit for each value that is not minus infinity. It also
	// ORs those values into the 16 lanes of seen.
	scan func(set *uint64, mask *uint16, words int, seen *[16]uint16)
}

func (k *kernels) packs(queries int) bool { return k.packFrom > 0 && queries >= k.packFrom }
