package deltanet

// lanes is the number of floats in the widest vector. Every width that the kernels take is a multiple of it.
const lanes = 16

// kernels holds the assembly routines of one instruction set. The zero value uses plain Go.
type kernels struct {
	tiles       []tile
	addProducts func(dst, a, b *float32, n int)
	prefetch    func(x *float32, n int)
}

// tile computes that many rows and columns of [kernels.multiply].
type tile struct {
	rows, columns int
	run           func(dst, src, a, b *float32, depth, width int, scale float32)
}

// multiply sets dst to scale · src + a × b. The rows of a have depth numbers, and the others' have width.
// Each sum takes its terms in order, so a row's result does not depend on the rows beside it.
// Dst may be src, and a lone row may be one of b's.
func (k *kernels) multiply(dst, src, a, b []float32, depth, width int, scale float32) {
	rows := len(dst) / width
	src, a, b = src[:len(dst)], a[:rows*depth], b[:depth*width]
	if k.tiles == nil {
		multiplyPlainly(dst, src, a, b, depth, width, scale)
		return
	}
	row := 0
	for _, t := range k.tiles {
		for ; row+t.rows <= rows && width&(t.columns-1) == 0; row += t.rows {
			for column := 0; column < width; column += t.columns {
				t.run(&dst[row*width+column], &src[row*width+column], &a[row*depth], &b[column], depth, width, scale)
			}
		}
	}
}

func multiplyPlainly(dst, src, a, b []float32, depth, width int, scale float32) {
	for at := 0; at < len(dst); at += lanes {
		var sums [lanes]float32
		for i := range sums {
			sums[i] = scale * src[at+i]
		}
		for d, factor := range part(a, at/width, depth) {
			for i, value := range b[d*width+at%width:][:lanes] {
				sums[i] += factor * value
			}
		}
		copy(dst[at:], sums[:])
	}
}

// accumulate adds a ⊙ b to dst.
func (k *kernels) accumulate(dst, a, b []float32) {
	a, b = a[:len(dst)], b[:len(dst)]
	if k.addProducts != nil {
		k.addProducts(&dst[0], &a[0], &b[0], len(dst))
		return
	}
	for i := range dst {
		dst[i] += a[i] * b[i]
	}
}

func (k *kernels) prefetchAll(x []float32) {
	if k.prefetch != nil {
		k.prefetch(&x[0], len(x))
	}
}

func part(all []float32, i, size int) []float32 { return all[i*size:][:size] }
